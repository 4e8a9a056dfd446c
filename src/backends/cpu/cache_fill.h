// Filling a cache for timing, without running the model.
#pragma once

#include "backends/cpu/cache_basis.h"
#include "backends/cpu/kv_cache.h"
#include "backends/cpu/runtime.h"

namespace stridewise::cpu {

/// Gives the first `positions` of every slot the values of `made_up_value`.
void fill_cache(const Runtime& runtime, const CacheBasis& basis, const KvCache& cache, int positions,
                uint32_t seed);

}  // namespace stridewise::cpu
