// One layer's causal self-attention as StableHLO, fused or spelled out, and programs that check it on a
// device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "xla/pjrt/client.h"

namespace stridewise::xla {

struct ProbedAttention {
  int64_t batch = 1;
  int64_t length = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t head_dim = 1;
  Type type = Type::bf16;
  double scale = 1;
  double cap = 0;  ///< a cap c maps each score x to c tanh(x / c); 0 for none
  int window = 0;  ///< how many positions a token sees; 0 for all
  double dropout = 0;
  bool backward = true;
  bool fused = true;
};

/// Queries, keys, values and the gradient by the output, each [batch, length, heads or kv heads, head_dim].
std::vector<ArraySpec> attention_inputs(const ProbedAttention& spec);
/// The output; with `backward`, also the gradients by queries, keys and values.
std::vector<ArraySpec> attention_results(const ProbedAttention& spec);

// Every device runs the whole of these programs.

/// From the inputs to the results.
std::string attention_program(const ProbedAttention& spec, int devices);

/// From an s32 seed to random inputs whose scores have a variance of about 1.
std::string random_inputs_program(const ProbedAttention& spec, int devices);

/// From the inputs and some results to f32 [results]: each one's distance from the unfused form in float32,
/// relative to that form's norm. It takes one sequence and key head at a time, so it needs little memory.
std::string distances_program(const ProbedAttention& spec, int devices);

}  // namespace stridewise::xla
