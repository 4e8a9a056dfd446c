#include "lab/history/comparison_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/text_table.h"

namespace stridewise {
namespace {

constexpr std::array kChangeNames = {"slower",  "faster",          "same",
                                     "unclear", "too few samples", "not positive"};

const char* change_name(Change change) { return kChangeNames[static_cast<size_t>(change)]; }

// Points are named by the settings that tell them apart.
std::vector<std::string> telling_keys(const Comparison& comparison) {
  std::vector<const PointSettings*> all;
  all.reserve(comparison.points.size());
  for (const PointSettings& settings : comparison.points) all.push_back(&settings);
  for (const UnmatchedPoint& point : comparison.unmatched) all.push_back(&point.settings);
  for (const NewFailure& failure : comparison.new_failures) all.push_back(&failure.settings);
  return varying_keys(all);
}

std::string point_name(const PointSettings& settings, const std::vector<std::string>& keys) {
  return keys.empty() ? "the point" : printable(settings_text(settings, keys));
}

std::vector<std::string> ratio_cells(const MetricRatio& ratio, std::string point) {
  const auto figure = [&](const char* format, double value) {
    return ratio.change == Change::not_positive ? "" : fmt::format(fmt::runtime(format), value);
  };
  return {std::move(point),
          ratio.timing.key,
          figure("{:.5g}", ratio.a),
          figure("{:.5g}", ratio.b),
          figure("{:.3f}", ratio.b / ratio.a),
          ratio.interval ? fmt::format("{:.3f} to {:.3f}", ratio.interval->low, ratio.interval->high) : "",
          fmt::format("{}, {}", ratio.samples_a, ratio.samples_b),
          change_name(ratio.change)};
}

// Every slowdown is shown, the worst first.
std::string ratio_table(const Comparison& comparison) {
  constexpr int64_t kMostRatios = 40;
  std::vector<MetricRatio> ratios = comparison.ratios;
  std::ranges::stable_sort(ratios, {}, [](const MetricRatio& ratio) {
    const bool changed = ratio.change == Change::slower || ratio.change == Change::faster;
    return changed ? std::pair(ratio.change, -ratio.slowdown()) : std::pair(Change::same, 0.0);
  });
  const auto shown = static_cast<size_t>(std::max(kMostRatios, comparison.count(Change::slower)));
  const std::vector<std::string> keys = telling_keys(comparison);
  TextRows rows = {{"point", "metric", "A", "B", "B/A", "95% interval", "samples", "B is"}};
  for (size_t i = 0; i < std::min(shown, ratios.size()); ++i)
    rows.push_back(ratio_cells(ratios[i], settings_text(comparison.points[ratios[i].point], keys)));
  std::string text = aligned_table(rows);
  if (ratios.size() > shown)
    text += fmt::format("... and {} more; --json gives all\n", ratios.size() - shown);
  return text + '\n';
}

std::string unmatched_lines(const Comparison& comparison) {
  constexpr int kMostOfOneSide = 5;
  const std::vector<std::string> keys = telling_keys(comparison);
  std::string text;
  for (const char side : {'A', 'B'}) {
    int count = 0;
    for (const UnmatchedPoint& point : comparison.unmatched) {
      if (point.side != side || ++count > kMostOfOneSide) continue;
      text += fmt::format("Only in {}: {}", side, point_name(point.settings, keys));
      if (!point.differing.empty())
        text += fmt::format("; the nearest in {} has {}", side == 'A' ? 'B' : 'A',
                            point_name(point.nearest, point.differing));
      text += '\n';
    }
    if (count > kMostOfOneSide)
      text += fmt::format("... and {} more only in {}\n", count - kMostOfOneSide, side);
  }
  return text;
}

std::string failure_lines(const Comparison& comparison) {
  const std::vector<std::string> keys = telling_keys(comparison);
  std::string text;
  for (const NewFailure& failure : comparison.new_failures) {
    text += fmt::format("Newly fails in B: {}: {}{}{}\n", point_name(failure.settings, keys),
                        status_name(failure.status), failure.reason.empty() ? "" : ", ",
                        printable(failure.reason));
  }
  if (comparison.failed_rows > 0)
    text += fmt::format("Left out: {}\n", count_text(comparison.failed_rows, "failed row"));
  if (comparison.estimates > 0)
    text += fmt::format("Left out: {} of estimates, which are not measurements\n",
                        count_text(comparison.estimates, "row"));
  return text;
}

std::string summary_lines(const Comparison& comparison, double threshold) {
  std::vector<std::string> counts;
  for (size_t i = 0; i < kChangeNames.size(); ++i) {
    if (const int64_t count = comparison.count(static_cast<Change>(i)); count > 0)
      counts.push_back(fmt::format("{}: {}", kChangeNames[i], count));
  }
  std::string text = fmt::format(
      "{} at {}, with a threshold of {:.3g}% ({})\n", count_text(comparison.ratios.size(), "ratio"),
      count_text(comparison.points.size(), "point"), 100 * threshold, join(counts, ", "));
  if (comparison.count(Change::too_few) > 0) {
    text += fmt::format(
        "Too few samples to judge: the noise between runs shows only in {} or more runs a side. "
        "Repeat each under its run_name.\n",
        kFewestSamples);
  }
  if (comparison.count(Change::unclear) > 0)
    text +=
        "Unclear: the noise neither shows a change of that size nor rules it out. More runs would tell.\n";
  return text;
}

Json ratio_json(const MetricRatio& ratio, const PointSettings& settings) {
  const auto if_tested = [&](double value) { return ratio.interval ? Json(value) : Json(); };
  const Interval interval = ratio.interval.value_or(Interval{});
  return {{"settings", settings},
          {"metric", ratio.timing.key},
          {"better", ratio.timing.kind == TimingKind::time ? "lower" : "higher"},
          {"a", ratio.a},
          {"b", ratio.b},
          {"samples_a", ratio.samples_a},
          {"samples_b", ratio.samples_b},
          {"ratio", ratio.b / ratio.a},
          {"low", if_tested(interval.low)},
          {"high", if_tested(interval.high)},
          {"slowdown", ratio.slowdown()},
          {"adjusted_p", if_tested(ratio.adjusted_p)},
          {"verdict", change_name(ratio.change)}};
}

}  // namespace

std::string comparison_text(const Comparison& comparison, double threshold) {
  std::string remarks = unmatched_lines(comparison) + failure_lines(comparison);
  if (comparison.ratios.empty()) return remarks;
  return ratio_table(comparison) + remarks + summary_lines(comparison, threshold);
}

Json comparison_json(const Comparison& comparison, double threshold) {
  Json ratios = Json::array();
  for (const MetricRatio& ratio : comparison.ratios)
    ratios.push_back(ratio_json(ratio, comparison.points[ratio.point]));
  Json unmatched = Json::array();
  for (const UnmatchedPoint& point : comparison.unmatched) {
    Json nearest = Json::object();
    for (const std::string& key : point.differing) nearest[key] = setting_or_default(point.nearest, key);
    unmatched.push_back({{"side", std::string(1, point.side)},
                         {"settings", point.settings},
                         {"nearest_differs_by", nearest}});
  }
  Json failures = Json::array();
  for (const NewFailure& failure : comparison.new_failures)
    failures.push_back({{"settings", failure.settings},
                        {"status", status_name(failure.status)},
                        {"reason", failure.reason}});
  return {{"threshold", threshold},
          {"slower", comparison.count(Change::slower)},
          {"faster", comparison.count(Change::faster)},
          {"unclear", comparison.count(Change::unclear)},
          {"too_few_samples", comparison.count(Change::too_few)},
          {"comparisons", std::move(ratios)},
          {"unmatched", std::move(unmatched)},
          {"new_failures", std::move(failures)},
          {"failed_rows", comparison.failed_rows},
          {"estimate_rows", comparison.estimates}};
}

}  // namespace stridewise
