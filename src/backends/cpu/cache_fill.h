// Filling a cache for timing, without running the model.
#pragma once

#include "backends/cpu/kv_cache.h"
#include "backends/cpu/runtime.h"

namespace stridewise::cpu {

/// Gives the first `positions` of every slot values that depend only on the seed and their logical place.
void fill_cache(const Runtime& runtime, const KvCache& cache, int positions, uint64_t seed);

}  // namespace stridewise::cpu
