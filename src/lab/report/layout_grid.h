// The 24 x 24 pairs of cache orders, and how well a part for each cache explains them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "lab/report/points.h"

namespace stridewise::report {

inline constexpr int kOrders = 24;

struct LayoutCell {
  const Point* point = nullptr;     ///< null if the pair was not tried
  std::optional<double> predicted;  ///< its score if the caches' costs simply add up
};

struct LayoutGrid {
  std::vector<AxisOrder> orders;  ///< in four groups of six, by the innermost axis
  std::array<std::array<LayoutCell, kOrders>, kOrders> cells;  ///< by prefill order, then autoregressive
  int tried = 0;
  Overrides other_settings;  ///< what the cells share, of the keys that vary in the run
  /// The median relative distance of a score from its prediction. Only where most cells are there.
  std::optional<double> misfit;
};

/// Of the points that agree in all but the two orders, the largest group; of equal groups, the better.
LayoutGrid layout_grid(const Points& points);

}  // namespace stridewise::report
