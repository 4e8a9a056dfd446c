// Everything that an engine allocates, laid out in one place so that it can also be sized without allocating.
#pragma once

#include <functional>
#include "backends/cpu/forward.h"
#include "backends/cpu/prompt_attention.h"
#include "backends/cpu/step_attention.h"

namespace stridewise::cpu {

inline constexpr int kPrefillCache = 0;
inline constexpr int kArCache = 1;

struct EngineBuffers {
  ForwardBuffers forward;
  PromptBuffers prompt;
  StepBuffers step;
  FloatRows logits;   ///< [slots, vocab]
  FloatRows scratch;  ///< a row for each thread
};

struct PrefixBuffers {
  KvCache cache;  ///< one slot, token after token; `insert` puts it in the prefill cache's order
  FloatRows logits;
};

std::array<CacheShape, 2> cache_shapes(const EngineSettings& settings);

/// The prefill cache also holds the states.
std::array<KvCache, 2> take_caches(Arena& arena, const Architecture& architecture,
                                   const EngineSettings& settings, int vector_lanes);
EngineBuffers take_engine_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings, int vector_lanes);
PrefixBuffers take_prefix_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings);

/// Floats of scratch that each thread needs, where a step reads spans as `walk_of(layer)` says.
int64_t scratch_floats(const Architecture& architecture, int key_tile,
                       const std::function<CacheWalk(int)>& walk_of);

}  // namespace stridewise::cpu
