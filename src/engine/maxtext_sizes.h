// Sizes and rates as MaxText's microbenchmark defines them, so that results compare with its own.
// They describe MaxText's arrays, not what a back end here allocates. GB = 1e9 bytes.
#pragma once

#include <cstdint>

#include "engine/settings.h"
#include "model/architecture.h"

namespace stridewise {

/// Totals over all devices.
struct ArraySizes {
  int64_t elements = 0;
  int64_t bytes = 0;
};

/// All parameters, and a 16-bit scale for each quantized row or tile. What is not quantized has the settings'
/// `weight_dtype`, or else `stored_type`. A 4-bit value counts as half a byte, here and in a cache.
ArraySizes maxtext_weight_sizes(const Architecture& architecture, const WeightSettings& settings,
                                ElementType stored_type);

/// Both caches of all slots and layers, with their scales, segment ids and ring index.
ArraySizes maxtext_cache_sizes(const Architecture& architecture, const EngineSettings& settings);

/// The cache of a prefill's result: one slot with `length` prefill rows.
ArraySizes maxtext_prefix_cache_sizes(const Architecture& architecture, const EngineSettings& settings,
                                      int length);

/// The logits of a prefill's result.
ArraySizes maxtext_prefix_logits_sizes(const Architecture& architecture);

/// `total_tflops_per_device` of one prefill. It counts every weight, the embedding and idle experts too.
double maxtext_prefill_tflops(const Architecture& architecture, int64_t weight_elements, int length,
                              int devices);

/// `device_bandwidth_GB_per_second`: the allocated bytes over a step's time, whether read or not.
double maxtext_bandwidth(int64_t weight_bytes, int64_t cache_bytes, int devices, double step_seconds);

}  // namespace stridewise
