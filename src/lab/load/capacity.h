// The highest rate of arrivals at which a server meets its latency targets.
#pragma once

#include <functional>

#include "lab/load/figures.h"

namespace stridewise::load {

/// A load meets the targets if this share of its requests does.
inline constexpr double kGoodShare = 0.9;

struct LoadTrial {
  Pressure pressure;
  Figures figures;

  bool meets_targets() const { return figures.good_share() >= kGoodShare; }
};

struct Capacity {
  std::vector<LoadTrial> trials;  ///< in the order run
  std::optional<size_t> best;     ///< the trial at that rate; nothing if no rate met the targets
  /// Requests a second. The ends are the nearest rates that clearly met and missed the targets, or else 0 and
  /// the most that the server completes.
  Interval rate;
};

/// `least_requests` is for each rate that is tried; the best gets more. A `measure` that throws OutOfTime
/// ends the search early.
Capacity find_capacity(const Targets& targets, int least_requests,
                       const std::function<Figures(const Pressure&)>& measure);

}  // namespace stridewise::load
