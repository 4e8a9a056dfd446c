#include "lab/history/comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace stridewise {
namespace {

// The rows of one point on one side.
struct PointRows {
  std::map<const Run*, std::vector<const Row*>> measured;
  const Row* failure = nullptr;
};

using Side = std::map<PointSettings, PointRows>;

Side side_of(std::span<const Run> runs, const CompareOptions& options, Comparison& comparison) {
  Side side;
  for (const Run& run : runs) {
    for (const Row& row : run.rows) {
      const Status status = recorded_status(row);
      if (status == Status::estimate) {
        ++comparison.estimates;
        continue;
      }
      PointSettings settings = settings_of_row(row);
      for (const std::string& key : options.ignored) {
        settings.erase(key);
        if (key == "quantization" || key == "weight_dtype")
          settings.erase("weight_format");  // it follows from them
      }
      if (status == Status::ok) {
        side[settings].measured[&run].push_back(&row);
      } else {
        side[settings].failure = &row;
        ++comparison.failed_rows;
      }
    }
  }
  return side;
}

// Whether a failed point, which cannot say what ran, asked for what a measured one did.
bool asked_for_the_same(const PointSettings& failed, PointSettings measured) {
  std::erase_if(measured, [&](const auto& entry) {
    return known_only_after_running(entry.first) && !failed.contains(entry.first);
  });
  return measured == failed;
}

// Files each failure under the settings that its point has where it was measured.
void complete_failures(Side& side, const Side& other) {
  std::vector<std::pair<PointSettings, PointSettings>> moves;
  for (const auto& [failed, rows] : side) {
    if (!rows.measured.empty()) continue;
    const auto fits = [&, &asked = failed](const auto& entry) {
      return !entry.second.measured.empty() && asked_for_the_same(asked, entry.first);
    };
    for (const Side* where : {&other, static_cast<const Side*>(&side)}) {
      const auto found = std::ranges::find_if(*where, fits);
      if (found == where->end()) continue;
      if (found->first != failed) moves.emplace_back(failed, found->first);
      break;
    }
  }
  for (const auto& [from, to] : moves) side[to].failure = side.extract(from).mapped().failure;
}

// The logarithm of each independent sample: not finite for a figure that is not positive. Rows of one run
// share its noise, so they make one sample. Only where nothing tells a file's repeated rows apart does each
// count.
std::vector<double> log_samples(const PointRows& rows, const std::string& metric) {
  std::vector<double> samples;
  for (const auto& [run, repeats] : rows.measured) {
    std::vector<double> logs;
    for (const Row* row : repeats) {
      if (const std::optional<double> value = row->metric(metric)) logs.push_back(std::log(*value));
    }
    if (rows.measured.size() == 1 && !run->info.one_process) return logs;
    if (!logs.empty()) samples.push_back(mean_of(logs));
  }
  return samples;
}

std::vector<Metric> metrics_in_any_row(const PointRows& rows) {
  Row all;
  for (const auto& [run, repeats] : rows.measured) {
    for (const Row* row : repeats) {
      for (const Metric& metric : row->metrics) all.set_metric(metric);
    }
  }
  return all.metrics;
}

// Its `adjusted_p` is not adjusted yet.
MetricRatio ratio_of(const Timing& timing, const std::vector<double>& a, const std::vector<double>& b) {
  MetricRatio ratio{.timing = timing,
                    .samples_a = static_cast<int>(a.size()),
                    .samples_b = static_cast<int>(b.size()),
                    .a = std::exp(mean_of(a)),
                    .b = std::exp(mean_of(b))};
  if (!(ratio.a > 0 && ratio.b > 0)) {
    ratio.change = Change::not_positive;
  } else if (std::min(ratio.samples_a, ratio.samples_b) >= kFewestSamples) {
    const auto [value, margin, p] = mean_difference(a, b);
    ratio.interval = {std::exp(value), std::exp(value - margin), std::exp(value + margin)};
    ratio.adjusted_p = p;
  }
  return ratio;
}

// A call's throughput and bandwidth follow from its time. Judging them too would only raise the count of
// tests.
bool restates(const MetricRatio& ratio, const MetricRatio& earlier) {
  constexpr double kRounding = 1e-3;
  if (ratio.timing.call != earlier.timing.call) return false;
  return ratio.timing.kind == TimingKind::counted_rate ||
         std::abs(ratio.slowdown() - earlier.slowdown()) < kRounding;
}

std::vector<MetricRatio> ratios_of_point(const PointRows& a, const PointRows& b) {
  std::vector<MetricRatio> ratios;
  for (const Timing& timing : timings_among(metrics_in_any_row(a))) {
    const std::vector<double> after = log_samples(b, timing.key);
    if (after.empty()) continue;
    MetricRatio ratio = ratio_of(timing, log_samples(a, timing.key), after);
    if (std::ranges::none_of(ratios, [&](const MetricRatio& earlier) { return restates(ratio, earlier); }))
      ratios.push_back(std::move(ratio));
  }
  return ratios;
}

Change change_of(const MetricRatio& ratio, double threshold) {
  const double limit = 1 + threshold;
  if (ratio.adjusted_p < kFalseAlarmRate) {
    if (ratio.slowdown() > threshold) return Change::slower;
    if (1 + ratio.slowdown() < 1 / limit) return Change::faster;
  }
  return ratio.interval->high <= limit && ratio.interval->low >= 1 / limit ? Change::same : Change::unclear;
}

void judge(std::vector<MetricRatio>& ratios, double threshold) {
  std::vector<MetricRatio*> tested;
  std::vector<double> p_values;
  for (MetricRatio& ratio : ratios) {
    if (!ratio.interval) continue;
    tested.push_back(&ratio);
    p_values.push_back(ratio.adjusted_p);
  }
  p_values = adjusted_for_count(p_values);
  for (size_t i = 0; i < tested.size(); ++i) {
    tested[i]->adjusted_p = p_values[i];
    tested[i]->change = change_of(*tested[i], threshold);
  }
}

void find_nearest(UnmatchedPoint& point, const Side& other) {
  for (const auto& [settings, rows] : other) {
    std::vector<std::string> keys =
        varying_keys(std::array<const PointSettings*, 2>{&point.settings, &settings});
    if (!point.differing.empty() && keys.size() >= point.differing.size()) continue;
    point.nearest = settings;
    point.differing = std::move(keys);
    if (point.differing.size() == 1) return;
  }
}

void list_unmatched(char name, const Side& side, const Side& other, std::vector<UnmatchedPoint>& unmatched) {
  constexpr size_t kMostPairsToSearch = 1'000'000;
  size_t searched = 0;
  for (const auto& [settings, rows] : side) {
    if (other.contains(settings)) continue;
    UnmatchedPoint& point = unmatched.emplace_back(UnmatchedPoint{name, settings});
    if (searched < kMostPairsToSearch) find_nearest(point, other);
    searched += other.size();
  }
}

}  // namespace

int64_t Comparison::count(Change change) const {
  return std::ranges::count(ratios, change, &MetricRatio::change);
}

Comparison compare_runs(std::span<const Run> a, std::span<const Run> b, const CompareOptions& options) {
  Comparison comparison;
  Side side_a = side_of(a, options, comparison);
  Side side_b = side_of(b, options, comparison);
  complete_failures(side_a, side_b);
  complete_failures(side_b, side_a);
  for (const auto& [settings, before] : side_a) {
    const auto found = side_b.find(settings);
    if (found == side_b.end()) continue;
    const PointRows& after = found->second;
    if (after.failure != nullptr && before.failure == nullptr)
      comparison.new_failures.push_back({settings, after.failure->status(), after.failure->reason()});
    if (before.measured.empty() || after.measured.empty()) continue;
    for (MetricRatio& ratio : ratios_of_point(before, after)) {
      ratio.point = comparison.points.size();
      comparison.ratios.push_back(std::move(ratio));
    }
    comparison.points.push_back(settings);
  }
  judge(comparison.ratios, options.threshold);
  list_unmatched('A', side_a, side_b, comparison.unmatched);
  list_unmatched('B', side_b, side_a, comparison.unmatched);
  return comparison;
}

}  // namespace stridewise
