// Summaries of timings that assume nothing about their distribution.
#pragma once

#include <span>
#include <vector>

namespace stridewise {

/// The seconds that each timed call took, in the order taken.
using Samples = std::vector<double>;

/// A value and its 95% confidence interval.
struct Interval {
  double value = 0;
  double low = 0;
  double high = 0;

  /// Half the width, as a share of the value.
  double relative_error() const { return (high - low) / (2 * value); }
};

/// The median between two order statistics. Fewer than six values cannot give 95%: they give their range.
Interval median_interval(std::span<const double> values);

double mean_of(std::span<const double> values);

/// A figure whose `relative_error` is larger is marked as noisy.
inline constexpr double kLargestQuietError = 0.05;

/// Whether the median is uncertain by more than 5%, or rests on too few values to tell.
bool is_noisy(std::span<const double> values);

}  // namespace stridewise
