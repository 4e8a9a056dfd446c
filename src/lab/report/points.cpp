#include "lab/report/points.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/shell.h"
#include "base/text.h"
#include "config/keys.h"
#include "lab/history/point_settings.h"
#include "lab/report/html.h"

namespace stridewise::report {
namespace {

// The first metric with this beginning and end. MaxText has spelled the middle in several ways.
std::string metric_like(const Json& row, std::string_view beginning, std::string_view end) {
  for (const auto& item : row.at("metrics").items()) {
    if (item.key().starts_with(beginning) && item.key().ends_with(end)) return item.key();
  }
  return "";
}

std::optional<double> positive(std::optional<double> value) { return value > 0 ? value : std::nullopt; }

bool is_foreign(const Point& point) { return !point.is_trial && point.dimension("row_format").empty(); }

// Of a step if that was timed, else of the longest prefill, else of any call.
void read_speed(Point& point) {
  std::optional<double> tokens =
      point.metric(metric_like(*point.row, "autoregressive_", "global_batch_size"));
  point.time_metric = metric_like(*point.row, "autoregressive_", "step_in_ms");
  if (point.is_trial) {
    point.time_metric = "trial_time_in_ms";
    tokens = point.metric("trial_tokens");
  } else if (point.time_metric.empty()) {
    constexpr std::string_view kPrefill = "prefill_";
    for (const auto& item : point.row->at("metrics").items()) {
      if (!item.key().starts_with(kPrefill) || !item.key().ends_with("time_in_ms")) continue;
      const double length = std::strtod(item.key().c_str() + kPrefill.size(), nullptr);
      if (length <= tokens.value_or(0)) continue;
      tokens = length;
      point.time_metric = item.key();
    }
  }
  if (point.time_metric.empty() && is_foreign(point)) point.time_metric = metric_like(*point.row, "", "_ms");
  point.time_in_ms = positive(point.metric(point.time_metric));
  point.rate =
      positive(point.metric(metric_like(*point.row, "autoregressive_", "throughput_tokens_per_second")));
  if (!point.rate && tokens && point.time_in_ms) point.rate = positive(1000 * *tokens / *point.time_in_ms);
}

std::optional<double> estimate_of(const Point& point, Basis basis) {
  const auto figure = [&](const char* key) { return point.metric(key).value_or(0); };
  if (basis == Basis::bytes) return positive(figure(kEstimatedBytes));
  if (point.dimension("inference_microbenchmark_stages").find("generate") == std::string::npos) {
    return positive(figure("estimated_prefill_cycles") + figure("estimated_insert_cycles"));
  }
  const double tokens = point.counts_tokens() ? std::max(figure("global_batch_size"), 1.0) : 1;
  return positive(figure("estimated_generate_cycles") / tokens);
}

std::optional<Interval> score_of(const Point& point, Basis basis) {
  if (basis == Basis::speedup) {
    const std::optional<double> speedup = positive(point.metric("anchor_speedup"));
    if (!speedup)
      return point.rate && point.dimension("run_tag") == "start" ? std::optional(Interval{1, 1, 1})
                                                                 : std::nullopt;
    return Interval{*speedup, positive(point.metric("anchor_speedup_low")).value_or(*speedup),
                    positive(point.metric("anchor_speedup_high")).value_or(*speedup)};
  }
  if (basis == Basis::rate) {
    if (!point.rate) return std::nullopt;
    const auto at = [&](const char* end) {
      const std::optional<double> time = positive(point.metric(point.time_metric + end));
      return time && point.time_in_ms ? *point.rate * *point.time_in_ms / *time : *point.rate;
    };
    return Interval{*point.rate, at("_high"), at("_low")};
  }
  const std::optional<double> cost = basis == Basis::time ? point.time_in_ms : estimate_of(point, basis);
  return cost ? std::optional(Interval{1 / *cost, 1 / *cost, 1 / *cost}) : std::nullopt;
}

Basis basis_of(const std::vector<Point>& points) {
  const auto any = [&](const auto& holds) { return std::ranges::any_of(points, holds); };
  if (any([](const Point& point) { return point.metric("anchor_speedup").has_value(); }))
    return Basis::speedup;
  if (any([](const Point& point) { return point.rate.has_value(); })) return Basis::rate;
  for (const Basis basis : {Basis::cycles, Basis::bytes}) {
    if (any([&](const Point& point) { return estimate_of(point, basis).has_value(); })) return basis;
  }
  return Basis::time;
}

Point point_of(const Json& row, bool is_trial) {
  Point point{.row = &row, .status = status_of_row(row), .is_trial = is_trial};
  if (point.dimension("status").starts_with("over_")) point.status = point.dimension("status");
  if (point.status == "estimate") point.status = "ok";
  read_speed(point);
  return point;
}

bool is_setting(const std::string& key) {
  const Key* known = find_key(key);
  const bool is_plain = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  return is_plain && known != nullptr && known->use != KeyUse::derived && key != "run_name" &&
         key != "base_output_directory" && key != "inference_microbenchmark_loop_iters";
}

std::vector<std::string> keys_that_vary(const std::vector<Point>& points) {
  std::map<std::string, const Json*> first_values;
  std::vector<std::string> keys;
  for (const Point& point : points) {
    for (const auto& item : point.row->at("dimensions").items()) {
      const auto [first, is_new] = first_values.try_emplace(item.key(), &item.value());
      if (*first->second == item.value() || std::ranges::count(keys, item.key()) > 0) continue;
      if (is_setting(item.key())) keys.push_back(item.key());
    }
  }
  std::ranges::stable_sort(
      keys, {}, [](const std::string& key) { return std::pair(key != kPrefillOrder, key != kArOrder); });
  return keys;
}

// Other programs' rows have no spread of their own, but those that repeat a point on one build are its
// samples.
void merge_repeats(Points& points) {
  std::map<std::tuple<PointSettings, std::string, std::string>, std::vector<Point>> repeats;
  std::erase_if(points.ranked, [&](const Point& point) {
    if (!is_foreign(point) || !point.can_win()) return false;
    repeats[{settings_of_row(*point.row), build_of_row(*point.row), point.time_metric}].push_back(point);
    return true;
  });
  std::vector<const PointSettings*> settings;
  for (auto& [identity, same] : repeats) {
    settings.push_back(&std::get<PointSettings>(identity));
    std::vector<double> scores;
    for (const Point& point : same) scores.push_back(point.score.value().value);
    std::ranges::sort(same, {}, [](const Point& point) { return point.score.value().value; });
    Point& middle = points.ranked.emplace_back(same[same.size() / 2]);
    if (same.size() > 1) middle.score = median_interval(scores);
  }
  points.varied_labels = varying_keys(settings);
  std::erase_if(points.varied_labels, [](const std::string& key) { return find_key(key) != nullptr; });
}

// Rows give ratios of tokens a second. For latency, the size of a step is divided out.
void score_by_latency(std::vector<Point>& points) {
  const auto tokens = [](const Point& point) {
    return point.rate.value_or(1) * point.time_in_ms.value_or(1);
  };
  const double start_tokens = tokens(points.front());
  for (Point& point : points) {
    if (!point.score) continue;
    const double factor = start_tokens / tokens(point);
    point.score = {factor * point.score->value, factor * point.score->low, factor * point.score->high};
  }
}

// A candidate may have run in several races; the last is the best informed, and a fresh measurement better.
void drop_earlier_trials(Points& points) {
  std::set<Overrides> seen;
  for (const Point& point : points.ranked) {
    if (!point.is_trial) seen.insert(points.settings_of(point));
  }
  std::ranges::reverse(points.ranked);
  std::erase_if(points.ranked, [&](const Point& point) {
    return point.is_trial && !seen.insert(points.settings_of(point)).second;
  });
  std::ranges::reverse(points.ranked);
}

}  // namespace

bool Point::counts_tokens() const {
  const Json config = try_parse_json(dimension("config_json_string"), "a row's config");
  return dimension("inference_microbenchmark_stages").find("generate") != std::string::npos &&
         !(config.contains("goal") && config["goal"] == "latency");
}

std::optional<double> Point::metric(const std::string& key) const {
  const Json& metrics = row->at("metrics");
  const auto found = metrics.find(key);
  if (found == metrics.end() || !found->is_number()) return std::nullopt;
  const double value = found->get<double>();
  return std::isfinite(value) && value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<AxisOrder> Point::order(const std::string& key) const {
  try {
    return parse_axis_order(dimension(key), key);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool Points::is_tied_with_best(const Point& point) const {
  return point.can_win() && !point.is_trial && best() != nullptr &&
         point.score.value().high >= best()->score.value().low;
}

Overrides Points::settings_of(const Point& point) const {
  Overrides settings;
  for (const std::string& key : varied_keys) {
    if (point.row->at("dimensions").contains(key)) settings.emplace_back(key, point.dimension(key));
  }
  return settings;
}

std::string Points::arguments_of(const Point& point) const {
  const Json start = tuning.value("start", Json::object());
  std::vector<std::string> words;
  for (const auto& [key, value] : settings_of(point)) {
    if (start.value(key, Json()) != value) words.push_back(quote_for_shell(fmt::format("{}={}", key, value)));
  }
  return join(words, " ");
}

std::string Points::score_text(double score) const {
  switch (basis) {
    case Basis::speedup: return fmt::format("{:.2f}×", score);
    case Basis::rate: return figure_text(score);
    case Basis::time:
    case Basis::cycles: return figure_text(1 / score);
    default: return bytes_text(1 / score);
  }
}

std::string Points::interval_text(const Interval& score, std::string_view between) const {
  if (score.low >= score.high) return "";
  const bool falls = basis == Basis::time;
  return fmt::format("{} {} {}", score_text(falls ? score.high : score.low), between,
                     score_text(falls ? score.low : score.high));
}

std::string Points::score_title() const {
  switch (basis) {
    case Basis::speedup: return "Speedup";
    case Basis::rate: return "Tokens a second";
    case Basis::time: return "Milliseconds";
    case Basis::cycles: return "Estimated cycles";
    default: return "Estimated memory";
  }
}

Points points_of(const std::vector<Json>& rows, const Json& tuning) {
  Points points;
  for (const Json& row : rows) points.ranked.push_back(point_of(row, false));
  for (const auto& item : tuning.items()) {
    if (item.key() != "trials") {
      points.tuning[item.key()] = item.value();
      continue;
    }
    for (const Json& row : item.value()) points.ranked.push_back(point_of(row, true));
  }
  points.basis = basis_of(points.ranked);
  points.varied_keys = keys_that_vary(points.ranked);
  for (Point& point : points.ranked) point.score = score_of(point, points.basis);
  if (points.basis == Basis::speedup && points.tuning.value("goal", "") == "latency")
    score_by_latency(points.ranked);
  drop_earlier_trials(points);
  if (points.basis == Basis::rate || points.basis == Basis::time) merge_repeats(points);

  const std::string chosen_tag = points.tuning.value("run_tag", "");
  std::ranges::stable_sort(points.ranked, std::greater{}, [&](const Point& point) {
    const bool is_chosen = !chosen_tag.empty() && point.dimension("run_tag") == chosen_tag;
    return std::tuple(is_chosen, !point.is_trial, point.can_win(), point.score.value_or(Interval{}).value);
  });
  return points;
}

}  // namespace stridewise::report
