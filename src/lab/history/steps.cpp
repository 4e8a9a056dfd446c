// Binary segmentation proposes cuts freely, so that one step cannot hide behind another's spread. Then the
// weakest cut is dropped until each that remains is significant between its two neighbours.
#include "lab/history/steps.h"

#include <algorithm>
#include <cmath>

#include "lab/history/student_t.h"
#include "lab/measure/statistics.h"

namespace stridewise {
namespace {

// Gives Student's t for any cut of any stretch in constant time.
class RunningSums {
 public:
  explicit RunningSums(std::span<const double> values)
      : sums_(values.size() + 1), squares_(values.size() + 1) {
    for (size_t i = 0; i < values.size(); ++i) {
      const double value = values[i] - values.front();  // small sums lose less to rounding
      sums_[i + 1] = sums_[i] + value;
      squares_[i + 1] = squares_[i] + value * value;
    }
  }

  double t_at(size_t begin, size_t cut, size_t end) const {
    constexpr double kLeastVariance = 1e-10;  // above what rounding leaves of equal values
    const auto n = static_cast<double>(cut - begin);
    const auto m = static_cast<double>(end - cut);
    const double before = (sums_[cut] - sums_[begin]) / n;
    const double after = (sums_[end] - sums_[cut]) / m;
    const double residue = squares_[end] - squares_[begin] - n * before * before - m * after * after;
    return std::abs(after - before) /
           std::sqrt(std::max(residue / (n + m - 2), kLeastVariance) * (1 / n + 1 / m));
  }

  size_t size() const { return sums_.size() - 1; }

 private:
  std::vector<double> sums_;
  std::vector<double> squares_;
};

// The place in [begin, end) that fits two levels best, if it is worth a test; else 0.
size_t best_cut(const RunningSums& sums, size_t begin, size_t end) {
  constexpr double kWorthATest = 2.5;
  // The latest runs may be the start of a level, and must not drag earlier ones along.
  const size_t fewest_after = end == sums.size() ? 1 : kFewestRunsAtLevel;
  size_t best = 0;
  double best_t = kWorthATest;
  for (size_t cut = begin + kFewestRunsAtLevel; cut + fewest_after <= end; ++cut) {
    const double t = sums.t_at(begin, cut, end);
    if (t <= best_t) continue;
    best = cut;
    best_t = t;
  }
  return best;
}

// In order, with 0 first and the series' size last.
std::vector<size_t> proposed_bounds(const RunningSums& sums) {
  std::vector<size_t> bounds = {0, sums.size()};
  for (size_t i = 0; i + 1 < bounds.size();) {
    const size_t cut = best_cut(sums, bounds[i], bounds[i + 1]);
    if (cut == 0) ++i;
    if (cut != 0) bounds.insert(bounds.begin() + static_cast<ptrdiff_t>(i) + 1, cut);
  }
  return bounds;
}

// The chance for cut `i`, times the number of ways in which the search could have chosen it and its
// neighbours.
double chance_of_cut(const RunningSums& sums, const std::vector<size_t>& bounds, size_t i) {
  const size_t begin = bounds[i - 1];
  const size_t end = bounds[i + 1];
  const auto places = static_cast<double>(sums.size());
  const double ways = bounds.size() == 3 ? places : places * places / 2;
  return ways * two_sided_p(sums.t_at(begin, bounds[i], end), static_cast<double>(end - begin - 2));
}

void drop_weak_cuts(const RunningSums& sums, std::vector<size_t>& bounds, double false_alarm_rate) {
  while (bounds.size() > 2) {
    std::vector<double> chances;
    for (size_t i = 1; i + 1 < bounds.size(); ++i) chances.push_back(chance_of_cut(sums, bounds, i));
    const auto weakest = std::ranges::max_element(chances);
    if (*weakest < false_alarm_rate) return;
    const auto after = bounds.erase(bounds.begin() + 1 + (weakest - chances.begin()));
    // The neighbours were placed with that cut in mind.
    const auto next = static_cast<size_t>(after - bounds.begin());
    for (size_t i = std::max<size_t>(next - 1, 1); i <= next && i + 1 < bounds.size(); ++i) {
      if (const size_t cut = best_cut(sums, bounds[i - 1], bounds[i + 1]); cut != 0) bounds[i] = cut;
    }
  }
}

}  // namespace

std::vector<LevelStep> find_level_steps(std::span<const double> values, double false_alarm_rate) {
  const RunningSums sums(values);
  std::vector<size_t> bounds = proposed_bounds(sums);
  drop_weak_cuts(sums, bounds, false_alarm_rate);
  const auto median = [&](size_t begin, size_t end) {
    return median_interval(values.subspan(begin, end - begin)).value;
  };
  std::vector<LevelStep> steps;
  for (size_t i = 1; i + 1 < bounds.size(); ++i) {
    steps.push_back({.at = bounds[i],
                     .end = bounds[i + 1],
                     .before = median(bounds[i - 1], bounds[i]),
                     .after = median(bounds[i], bounds[i + 1]),
                     .t = sums.t_at(bounds[i - 1], bounds[i], bounds[i + 1])});
  }
  return steps;
}

}  // namespace stridewise
