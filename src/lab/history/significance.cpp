#include "lab/history/significance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lab/history/student_t.h"
#include "lab/measure/statistics.h"

namespace stridewise {
namespace {

double sample_variance(std::span<const double> values) {
  constexpr double kLeast = 1e-18;  // equal values would give 0 / 0
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::max(squares / static_cast<double>(values.size() - 1), kLeast);
}

}  // namespace

Difference mean_difference(std::span<const double> before, std::span<const double> after) {
  const auto n = static_cast<double>(before.size());
  const auto m = static_cast<double>(after.size());
  const double u = sample_variance(before);
  const double v = sample_variance(after);
  const double separate = u / n + v / m;
  const double freedom = separate * separate / (u * u / (n * n * (n - 1)) + v * v / (m * m * (m - 1)));
  // A few values may agree by luck, which Welch's test would believe. So they never count as quieter than
  // all.
  const double pooled = ((n - 1) * u + (m - 1) * v) / (n + m - 2) * (1 / n + 1 / m);
  const double error = std::sqrt(std::max(separate, pooled));
  const double value = mean_of(after) - mean_of(before);
  return {value, t_for_chance(0.05, freedom) * error, two_sided_p(value / error, freedom)};
}

std::vector<double> adjusted_for_count(std::span<const double> p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return p_values[i]; });
  std::vector<double> adjusted(p_values.size());
  double largest = 0;
  auto remaining = static_cast<double>(p_values.size());
  for (const size_t i : order) {
    largest = std::clamp(p_values[i] * remaining--, largest, 1.0);
    adjusted[i] = largest;
  }
  return adjusted;
}

}  // namespace stridewise
