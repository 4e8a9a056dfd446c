// Outliers are set aside first. Binary segmentation then proposes cuts freely, so that one step cannot hide
// behind another's spread. They are dropped again, the weakest first, and of all the sets on the way the
// likeliest is kept, with a price on each cut. The likelihood allows for noise that lingers.
#include "lab/history/steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lab/history/student_t.h"
#include "lab/measure/statistics.h"

namespace stridewise {
namespace {

constexpr double kLeastVariance = 1e-10;  // above what rounding leaves of equal values

double median_of(std::span<const double> values) { return median_interval(values).value; }

struct Inliers {
  std::vector<double> values;
  std::vector<size_t> places;  // in the whole series
};

// An outlier lies far from the median of the five values around it. That median follows a step, and is deaf
// to two outliers.
Inliers without_outliers(std::span<const double> values) {
  constexpr size_t kWindow = 5;
  constexpr double kFar = 5 / 0.954;  // five deviations, in median differences between neighbours
  constexpr double kLeastFar = 0.02;
  Inliers kept{{values.begin(), values.end()}, std::vector<size_t>(values.size())};
  std::iota(kept.places.begin(), kept.places.end(), 0);
  std::vector<double> differences(values.size() - 1);
  for (size_t i = 0; i < differences.size(); ++i) differences[i] = std::abs(values[i + 1] - values[i]);
  const double far = std::max(kFar * median_of(differences), kLeastFar);
  while (kept.values.size() > kWindow) {
    size_t worst = 0;
    double distance = 0;
    for (size_t i = 0; i < kept.values.size(); ++i) {
      std::array<double, kWindow> window{};
      std::copy_n(
          &kept.values[std::min(std::max(i, kWindow / 2) - kWindow / 2, kept.values.size() - kWindow)],
          kWindow, window.begin());
      std::ranges::sort(window);
      const double off = std::abs(kept.values[i] - window[kWindow / 2]);
      if (off <= distance) continue;
      worst = i;
      distance = off;
    }
    if (distance <= far) break;
    kept.values.erase(kept.values.begin() + worst);
    kept.places.erase(kept.places.begin() + worst);
  }
  return kept;
}

// Minus twice the log-likelihood of what a fit leaves, as noise of which a share carries over to the next
// run. With no limit on that share, any step would pass for noise.
double misfit(std::span<const double> residues) {
  constexpr double kMostCarriedOver = 0.65;
  const double squares = std::inner_product(residues.begin(), residues.end(), residues.begin(), 0.0);
  const double products = std::inner_product(residues.begin() + 1, residues.end(), residues.begin(), 0.0);
  const double inner = squares - residues.front() * residues.front() - residues.back() * residues.back();
  const double carried = std::clamp(products / std::max(inner, kLeastVariance), 0.0, kMostCarriedOver);
  const auto count = static_cast<double>(residues.size());
  const double variance = (squares - 2 * carried * products + carried * carried * inner) / count;
  return count * std::log(std::max(variance, kLeastVariance)) - std::log(1 - carried * carried);
}

// What one more parameter must gain in misfit, if it is the best of so many `ways` to choose it.
double price_of_parameter(size_t count, double ways, double false_alarm_rate) {
  const auto freedom = static_cast<double>(count - 2);
  const double t = t_for_chance(false_alarm_rate / ways, freedom);
  return static_cast<double>(count) * std::log1p(t * t / freedom);
}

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

  /// The part of the stretch's sum of squares that the cut takes away.
  double explained_by(size_t begin, size_t cut, size_t end) const {
    return squares_about_mean(begin, end) - squares_about_mean(begin, cut) - squares_about_mean(cut, end);
  }

  double t_at(size_t begin, size_t cut, size_t end) const {
    const double explained = std::max(explained_by(begin, cut, end), 0.0);
    const double variance =
        (squares_about_mean(begin, end) - explained) / static_cast<double>(end - begin - 2);
    return std::sqrt(explained / std::max(variance, kLeastVariance));
  }

  size_t size() const { return sums_.size() - 1; }

 private:
  double squares_about_mean(size_t begin, size_t end) const {
    const double sum = sums_[end] - sums_[begin];
    return squares_[end] - squares_[begin] - sum * sum / static_cast<double>(end - begin);
  }

  std::vector<double> sums_;
  std::vector<double> squares_;
};

using Bounds = std::vector<size_t>;  // in order, with 0 first and the series' size last

// The latest runs may be the start of a level, and must not drag earlier ones along.
size_t fewest_before(size_t end, size_t size) { return end == size ? 1 : kFewestRunsAtLevel; }

// The place in [begin, end) that fits two levels best, if it is worth a test; else 0.
size_t best_cut(const RunningSums& sums, size_t begin, size_t end) {
  constexpr double kWorthATest = 2.5;
  size_t best = 0;
  double best_t = kWorthATest;
  for (size_t cut = begin + kFewestRunsAtLevel; cut + fewest_before(end, sums.size()) <= end; ++cut) {
    const double t = sums.t_at(begin, cut, end);
    if (t <= best_t) continue;
    best = cut;
    best_t = t;
  }
  return best;
}

Bounds proposed_bounds(const RunningSums& sums) {
  Bounds bounds = {0, sums.size()};
  for (size_t i = 0; i + 1 < bounds.size();) {
    const size_t cut = best_cut(sums, bounds[i], bounds[i + 1]);
    if (cut == 0) ++i;
    if (cut != 0) bounds.insert(bounds.begin() + static_cast<ptrdiff_t>(i) + 1, cut);
  }
  return bounds;
}

void drop_weakest_cut(const RunningSums& sums, Bounds& bounds) {
  // What it explains, and not its t, which is large by luck wherever a short level happens to be quiet.
  const auto explained = [&](size_t i) { return sums.explained_by(bounds[i - 1], bounds[i], bounds[i + 1]); };
  size_t weakest = 1;
  for (size_t i = 2; i + 1 < bounds.size(); ++i) weakest = explained(i) < explained(weakest) ? i : weakest;
  bounds.erase(bounds.begin() + static_cast<ptrdiff_t>(weakest));
  // The neighbours were placed with that cut in mind.
  for (size_t i = std::max<size_t>(weakest - 1, 1); i <= weakest && i + 1 < bounds.size(); ++i) {
    if (const size_t cut = best_cut(sums, bounds[i - 1], bounds[i + 1]); cut != 0) bounds[i] = cut;
  }
}

double misfit_of_levels(std::span<const double> values, const Bounds& bounds) {
  std::vector<double> residues(values.begin(), values.end());
  for (size_t i = 1; i < bounds.size(); ++i) {
    const std::span level = std::span(residues).subspan(bounds[i - 1], bounds[i] - bounds[i - 1]);
    const double mean = mean_of(level);
    for (double& value : level) value -= mean;
  }
  return misfit(residues);
}

Bounds likeliest_bounds(std::span<const double> values, const RunningSums& sums, double false_alarm_rate) {
  // Lingering noise makes the estimate of its own size less sure than Student's test takes it to be.
  constexpr double kCaution = 1.25;
  const double price =
      price_of_parameter(values.size(), kCaution * static_cast<double>(values.size() - 5), false_alarm_rate);
  const auto cost = [&](const Bounds& bounds) {
    return misfit_of_levels(values, bounds) + price * static_cast<double>(bounds.size());
  };
  Bounds bounds = proposed_bounds(sums);
  Bounds best = bounds;
  double least = cost(best);
  while (bounds.size() > 2) {
    drop_weakest_cut(sums, bounds);
    if (const double now = cost(bounds); now <= least) {
      least = now;
      best = bounds;
    }
  }
  return best;
}

}  // namespace

std::vector<LevelStep> find_level_steps(std::span<const double> values, double false_alarm_rate) {
  const Inliers kept = without_outliers(values);
  const RunningSums sums(kept.values);
  const Bounds bounds = kept.values.size() < kFewestRunsInSeries
                            ? Bounds{0, kept.values.size()}
                            : likeliest_bounds(kept.values, sums, false_alarm_rate);
  const auto level = [&](size_t i) {
    return median_of(std::span(kept.values).subspan(bounds[i - 1], bounds[i] - bounds[i - 1]));
  };
  std::vector<LevelStep> steps;
  for (size_t i = 1; i + 1 < bounds.size(); ++i) {
    steps.push_back({.at = kept.places[bounds[i]],
                     .end = kept.places[bounds[i + 1] - 1] + 1,
                     .before = level(i),
                     .after = level(i + 1),
                     .t = sums.t_at(bounds[i - 1], bounds[i], bounds[i + 1])});
  }
  // Outliers that nothing has followed yet may be a new level.
  if (const size_t end = kept.places.back() + 1; end < values.size()) {
    constexpr double kOutlierT = 5;
    steps.push_back(
        {end, values.size(), level(bounds.size() - 1), median_of(values.subspan(end)), kOutlierT});
  }
  return steps;
}

std::optional<LevelStep> find_drift(std::span<const double> values, double false_alarm_rate) {
  constexpr double kCaution = 100;  // lingering noise looks much like a drift
  if (values.size() < kFewestRunsInSeries) return std::nullopt;
  const Inliers kept = without_outliers(values);
  const size_t count = kept.values.size();
  const double mean = mean_of(kept.values);
  const auto from_middle = [&](size_t i) {
    return static_cast<double>(i) - static_cast<double>(count - 1) / 2;
  };
  double products = 0;
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    products += from_middle(i) * (kept.values[i] - mean);
    squares += from_middle(i) * from_middle(i);
  }
  const double slope = products / squares;
  std::vector<double> residues(count);
  for (size_t i = 0; i < count; ++i) residues[i] = kept.values[i] - mean - slope * from_middle(i);
  const double gain = misfit_of_levels(kept.values, {0, count}) - misfit(residues);
  if (gain <= price_of_parameter(count, kCaution, false_alarm_rate)) return std::nullopt;
  return LevelStep{0, values.size(), mean + slope * from_middle(0), mean + slope * from_middle(count - 1),
                   std::sqrt(gain)};
}

}  // namespace stridewise
