// Finding the runs at which recorded series got slower.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lab/history/queries.h"

namespace stridewise {

enum class StepState {
  standing,     ///< the series is still slower than before it: an alert
  unconfirmed,  ///< too few runs have followed
  recovered,
};

/// One timing of one point on one machine, which got slower.
struct SteppedSeries {
  int64_t series = 0;
  std::string metric;
  double before = 0;  ///< medians
  double after = 0;
  double slowdown = 0;               ///< as a share of the time before
  bool is_gradual = false;           ///< several small steps or a drift, since the best level
  std::vector<std::string> changes;  ///< in what ran: "fusion_verdict: fused -> unfused"
};

struct SlowRun {
  StepState state{};
  RunInfo first_slow;
  RunInfo last_fast;
  std::vector<SteppedSeries> series;  ///< the worst first
};

struct HistoryCheck {
  int64_t checked = 0;    ///< series
  int64_t too_short = 0;  ///< likewise
  std::vector<SlowRun> slow_runs;

  int64_t alerts() const;
};

HistoryCheck check_history(const Database& database, const PointFilter& filter, double threshold);

}  // namespace stridewise
