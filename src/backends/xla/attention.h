// The attention of a prompt and of a step, which is all that differs between their forward passes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "backends/xla/cache.h"

namespace stridewise::xla {

enum class AttentionKernel { dot_product, blockwise, cudnn };

/// Prompts longer than this go blockwise unless a kernel is asked for: their scores would outgrow the model.
inline constexpr int kLongestDotProductPrompt = 2048;

AttentionKernel prompt_kernel(const ProgramSpec& spec, int length);
AttentionKernel step_kernel(const ProgramSpec& spec);

/// Why cuDNN cannot read these caches in a step; empty if it can.
std::optional<std::string> cudnn_step_obstacle(const EngineSettings& settings);

/// Each is [tokens, heads, dim], after RoPE.
struct Heads {
  Value query;
  Value key;
  Value value;
  std::optional<Value> sinks;  ///< f32 [1, query heads]
};

/// A layer that reads another's cache stores nothing, here and below.
/// Attends to a prompt's keys and values as they were before any quantization, and stores the last of them
/// that `prefix` has room for. `count` is a scalar: the tokens that are not padding. Returns [tokens, query
/// heads * dim], as does the next.
Value attend_prompt(const ProgramSpec& spec, const Layer& layer, const Heads& heads, const Value& count,
                    Cache& prefix);

/// What a step needs to know of its slots.
struct SlotLengths {
  Value prompt;     ///< s32 [slots]
  Value generated;  ///< likewise, before this step
  /// For each length of the AR cache a scalar: the column that this step writes.
  std::map<int64_t, Value> ring_indices;
};

struct StepCaches {
  Cache prefill;
  Cache ar;
  /// A cache of one column. If there is one, it takes the new tokens in place of `ar`, which is only read.
  std::optional<Cache> newest;
};

/// Stores each slot's new key and value, and attends to all the caches.
Value attend_step(const ProgramSpec& spec, const Layer& layer, const Heads& heads, const SlotLengths& lengths,
                  StepCaches& caches);

}  // namespace stridewise::xla
