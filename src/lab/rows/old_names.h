#pragma once

#include <vector>

#include "lab/rows/row.h"

namespace stridewise {

/// Metrics from MaxText of any era, under the lower-case names that Stridewise writes.
std::vector<Metric> with_current_names(const std::vector<Metric>& metrics);

}  // namespace stridewise
