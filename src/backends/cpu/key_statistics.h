// The typical size of each channel of a model's keys and queries, from which an int4 cache gets its basis.
#pragma once

#include <vector>

#include "backends/cpu/cpu_engine.h"

namespace stridewise::cpu {

/// Of one channel before RoPE.
struct ChannelStatistics {
  double key_mean = 0;
  double key_square = 0;    ///< the mean of the square
  double query_square = 0;  ///< likewise, over the group's heads
};

/// By layer: [kv_heads, head_dim].
using KeyStatistics = std::vector<std::vector<ChannelStatistics>>;

/// From one short prompt of arbitrary tokens. Outliers sit in the same channels
/// whatever the text, so no real text is needed, and the result is the same for every request.
KeyStatistics measure_keys(const ModelParts& model);

/// Sets the centres and spreads for sequences of up to `positions` tokens.
void fit_key_basis(const Architecture& architecture, const KeyStatistics& statistics, int64_t positions,
                   CacheBasis& basis);

}  // namespace stridewise::cpu
