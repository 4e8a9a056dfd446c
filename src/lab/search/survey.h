// What a sweep must know of all its points before it measures any.
#pragma once

#include <vector>

#include "lab/measure/lab.h"
#include "lab/measure/points.h"

namespace stridewise {

struct Survey {
  /// The points in the order in which to measure them: those that share weights, and among them those that
  /// share a reference output, follow each other.
  std::vector<size_t> order;
  /// Settings that would make an anchor of the sweep's config, best first; none if no point fits in memory.
  std::vector<Overrides> anchors;
  bool with_quality = false;
};

/// Throws InputError for a fault in any point's config. Measures the machine's limits for each point, since
/// nothing is loaded yet. The first anchor is the config without the swept values, unless that cannot run or
/// is larger than every point that fits. The first, middle and last of those follow.
Survey survey_points(const Config& config, const std::vector<SweepPoint>& points, Lab& lab);

}  // namespace stridewise
