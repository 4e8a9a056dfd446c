// What a sweep must know of all its points before it measures any.
#pragma once

#include <optional>
#include <vector>

#include "measure/lab.h"
#include "search/points.h"

namespace stridewise {

struct Survey {
  /// The points in the order in which to measure them: those that share weights, and among them those that
  /// share a reference output, follow each other.
  std::vector<size_t> order;
  /// The settings that make the anchor of the sweep's config; nothing if no point fits in memory.
  std::optional<Overrides> anchor;
  bool with_quality = false;
};

/// Throws InputError for a fault in any point's config. Measures the machine's limits for each point, since
/// nothing is loaded yet. The anchor is the config without the swept values; if that cannot run, or is larger
/// than every point that fits, it is the first such point.
Survey survey_points(const Config& config, const std::vector<SweepPoint>& points, Lab& lab);

}  // namespace stridewise
