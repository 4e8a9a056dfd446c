// The shape of a series of runs: its levels, a drift, and the runs that belong to neither.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace stridewise {

/// A level needs this many runs. Fewer may be a passing load on the machine.
inline constexpr size_t kFewestRunsAtLevel = 3;
inline constexpr size_t kFewestRunsInSeries = 2 * kFewestRunsAtLevel;

/// Places are indices into the series.
struct LevelStep {
  size_t at = 0;      ///< the first value of the new level
  size_t end = 0;     ///< one past its last
  double before = 0;  ///< the medians of the two levels
  double after = 0;
  double t = 0;  ///< the step in standard errors
};

/// The steps, up or down, in the logarithms of a series. Noise alone gives one with a chance under
/// `false_alarm_rate`, also if it has outliers or lingers from run to run. Only the last level may be shorter
/// than `kFewestRunsAtLevel`.
std::vector<LevelStep> find_level_steps(std::span<const double> values, double false_alarm_rate);

/// A steady change that noise does not explain, as a step from the first value's fit to the last one's.
std::optional<LevelStep> find_drift(std::span<const double> values, double false_alarm_rate);

}  // namespace stridewise
