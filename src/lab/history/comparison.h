// Whether B is slower than A, point by point.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lab/history/point_settings.h"
#include "lab/history/run.h"
#include "lab/history/significance.h"
#include "lab/history/timings.h"
#include "lab/measure/statistics.h"

namespace stridewise {

/// On each side.
inline constexpr int kFewestSamples = 3;

struct CompareOptions {
  double threshold = kDefaultThreshold;
  std::vector<std::string> ignored;  ///< settings that may differ between matched points
};

enum class Change {
  slower,        ///< significantly, and by more than the threshold
  faster,        ///< likewise
  same,          ///< the interval lies within the threshold
  unclear,       ///< none of those
  too_few,       ///< samples, to tell noise from change
  not_positive,  ///< a figure, so that there is no ratio. MaxText's insert time is a difference
};

struct MetricRatio {
  size_t point = 0;  ///< in `Comparison::points`
  Timing timing;
  int samples_a = 0;
  int samples_b = 0;
  double a = 0;  ///< geometric means
  double b = 0;
  std::optional<Interval> interval;  ///< of b / a
  double adjusted_p = 1;
  Change change = Change::too_few;

  /// How much longer B takes, as a share of A's time, for a time and for a rate alike.
  double slowdown() const { return (timing.kind == TimingKind::time ? b / a : a / b) - 1; }
};

struct UnmatchedPoint {
  char side = 'A';
  PointSettings settings;
  PointSettings nearest;               ///< the most alike on the other side
  std::vector<std::string> differing;  ///< keys; empty if no nearest was sought
};

struct NewFailure {
  PointSettings settings;
  Status status{};
  std::string reason;
};

struct Comparison {
  std::vector<PointSettings> points;  ///< those measured on both sides
  std::vector<MetricRatio> ratios;
  std::vector<UnmatchedPoint> unmatched;
  std::vector<NewFailure> new_failures;
  int64_t estimates = 0;    ///< rows left out
  int64_t failed_rows = 0;  ///< likewise

  int64_t count(Change change) const;
};

Comparison compare_runs(std::span<const Run> a, std::span<const Run> b, const CompareOptions& options = {});

}  // namespace stridewise
