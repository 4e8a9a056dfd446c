// Telling a difference from noise. Values are logarithms of independent runs, so noise is relative.
#pragma once

#include <span>
#include <vector>

namespace stridewise {

/// The most often that noise alone may pass for a change, over all that one command tests.
inline constexpr double kFalseAlarmRate = 0.01;

/// The smallest slowdown that matters, unless the user says otherwise.
inline constexpr double kDefaultThreshold = 0.05;

/// The mean of one set of values less that of another.
struct Difference {
  double value = 0;
  double margin = 0;  ///< to each end of its 95% interval
  double p = 1;       ///< two-sided
};

/// Welch's test of `after` against `before`. Each needs two values or more.
Difference mean_difference(std::span<const double> before, std::span<const double> after);

/// Holm's adjustment: the chance that any true null hypothesis gets a value below x is at most x.
std::vector<double> adjusted_for_count(std::span<const double> p_values);

}  // namespace stridewise
