#include "lab/measure/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace stridewise {
namespace {

// How many values may be dropped from each end. The number of values below the true median is
// binomial(count, 1/2), and the interval misses on one side when that number is at most the number dropped.
size_t droppable_values(size_t count) {
  constexpr double kMissOnOneSide = 0.025;
  double log_term = -static_cast<double>(count) * std::numbers::ln2;
  double tail = std::exp(log_term);
  for (size_t dropped = 0;; ++dropped) {
    log_term += std::log(static_cast<double>(count - dropped) / static_cast<double>(dropped + 1));
    tail += std::exp(log_term);
    if (tail > kMissOnOneSide) return dropped;
  }
}

}  // namespace

Interval median_interval(std::span<const double> values) {
  if (values.empty()) return {};
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  const size_t count = sorted.size();
  const size_t dropped = droppable_values(count);
  return {.value = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2,
          .low = sorted[dropped],
          .high = sorted[count - 1 - dropped]};
}

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

bool is_noisy(std::span<const double> values) {
  constexpr size_t kFewestTelling = 3;
  return values.size() < kFewestTelling || median_interval(values).relative_error() > kLargestQuietError;
}

}  // namespace stridewise
