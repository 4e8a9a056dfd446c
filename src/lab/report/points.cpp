#include "lab/report/points.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/shell.h"
#include "base/text.h"
#include "config/keys.h"
#include "lab/history/point_settings.h"
#include "lab/report/html.h"
#include "lab/rows/row_json.h"
#include "lab/rows/run_files.h"

namespace stridewise::report {
namespace {

bool is_setting(const std::string& key) {
  const Key* known = find_key(key);
  const bool is_plain = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  return (is_plain || is_server_value(key)) && known != nullptr && known->use != KeyUse::derived &&
         key != "run_name" && key != "base_output_directory" && key != "inference_microbenchmark_loop_iters";
}

std::vector<std::string> keys_that_vary(const std::vector<Row>& rows) {
  std::map<std::string, const std::string*> first_values;
  std::vector<std::string> keys;
  for (const Row& row : rows) {
    for (const auto& [key, value] : row.dimensions) {
      const std::string& first = *first_values.try_emplace(key, &value).first->second;
      if (first != value && std::ranges::count(keys, key) == 0 && is_setting(key)) keys.push_back(key);
    }
  }
  // Where keys and values lie apart, one of a cache's three orders says nothing without the others.
  for (const OrderKeys& names : {kPrefillOrderKeys, kArOrderKeys}) {
    const auto orders = [&](const Row& row) {
      return std::tie(row.dimension(names.cache), row.dimension(names.keys), row.dimension(names.values));
    };
    if (std::ranges::all_of(rows, [&](const Row& row) { return orders(row) == orders(rows.front()); }))
      continue;
    for (const char* key : {names.cache, names.keys, names.values}) {
      if (first_values.contains(key) && std::ranges::count(keys, key) == 0) keys.emplace_back(key);
    }
  }
  std::ranges::stable_sort(keys, {}, [](const std::string& key) {
    return std::pair(key != kPrefillOrderKey, key != kArOrderKey);
  });
  return keys;
}

// Other programs' rows have no spread of their own, but those that repeat a point on one build are its
// samples.
void merge_repeats(std::vector<Standing>& standings, Points& points) {
  std::map<std::tuple<PointSettings, std::string, std::string>, std::vector<Standing>> repeats;
  std::erase_if(standings, [&](const Standing& standing) {
    const Row& row = points.rows->at(standing.point);
    if (row.is_ours() || standing.is_trial || !standing.can_win()) return false;
    repeats[{settings_of_row(row), build_of_row(row), standing.speed.time_metric}].push_back(standing);
    return true;
  });
  std::vector<const PointSettings*> settings;
  for (auto& [identity, same] : repeats) {
    settings.push_back(&std::get<PointSettings>(identity));
    std::vector<double> scores;
    for (const Standing& standing : same) scores.push_back(standing.score.value().value);
    std::ranges::sort(same, {}, [](const Standing& standing) { return standing.score.value().value; });
    Standing& middle = standings.emplace_back(same[same.size() / 2]);
    if (same.size() > 1) middle.score = median_interval(scores);
  }
  points.varied_labels = varying_keys(settings);
  std::erase_if(points.varied_labels, [](const std::string& key) { return find_key(key) != nullptr; });
}

// Rows give ratios of tokens a second. For latency, the size of a step is divided out.
void score_by_latency(std::vector<Standing>& standings) {
  const auto tokens = [](const Standing& standing) {
    return standing.speed.rate.value_or(1) * standing.speed.time_in_ms.value_or(1);
  };
  const double start_tokens = tokens(standings.front());
  for (Standing& standing : standings) {
    std::optional<Interval>& score = standing.score;
    const double factor = start_tokens / tokens(standing);
    if (score) score = {factor * score->value, factor * score->low, factor * score->high};
  }
}

// A candidate may have run in several races; the last is the best informed, and a fresh measurement better.
void drop_earlier_trials(std::vector<Standing>& standings, const Points& points) {
  const auto settings_of = [&](const Standing& standing) {
    return points.settings_of({standing, &points.rows->at(standing.point)});
  };
  std::set<Overrides> seen;
  for (const Standing& standing : standings) {
    if (!standing.is_trial) seen.insert(settings_of(standing));
  }
  std::ranges::reverse(standings);
  std::erase_if(standings, [&](const Standing& standing) {
    return standing.is_trial && !seen.insert(settings_of(standing)).second;
  });
  std::ranges::reverse(standings);
}

}  // namespace

std::optional<double> Point::metric(const std::string& key) const {
  const std::optional<double> value = row->metric(key);
  return value >= 0 ? value : std::nullopt;
}

Overrides Points::settings_of(const Point& point) const {
  Overrides settings;
  for (const std::string& key : varied_keys) {
    if (point.row->has_dimension(key)) settings.emplace_back(key, point.dimension(key));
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

Points points_of(std::vector<Row> rows, const Json& tuning) {
  const std::string chosen_tag = tuning.value("run_tag", "");
  std::optional<size_t> chosen;
  for (size_t index = 0; index < rows.size(); ++index) {
    if ((!chosen_tag.empty() && rows[index].dimension("run_tag") == chosen_tag) ||
        rows[index].metric("capacity_requests_per_second") > 0)
      chosen = index;
  }
  for (const Json& trial : tuning.value("trials", Json::array())) {
    const std::optional<Row> row = row_from_json(trial);
    if (!row) throw InputError("a trial in {} is damaged; remove that file, or run tune again", kTuningFile);
    rows.emplace_back(*row).is_trial = true;
  }

  Points points{.basis = basis_of(rows), .varied_keys = keys_that_vary(rows), .tuning = tuning};
  points.tuning.erase("trials");
  std::vector<Standing> standings = score_rows(rows, points.basis);
  points.rows = std::make_unique<const std::vector<Row>>(std::move(rows));
  if (points.basis == Basis::speedup && tuning.value("goal", "") == "latency" && !points.is_load())
    score_by_latency(standings);
  drop_earlier_trials(standings, points);
  if (points.basis == Basis::rate || points.basis == Basis::time) merge_repeats(standings, points);
  for (const Standing& standing : rank_standings(std::move(standings), chosen))
    points.ranked.push_back({standing, &points.rows->at(standing.point)});
  return points;
}

}  // namespace stridewise::report
