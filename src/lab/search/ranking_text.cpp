#include "lab/search/ranking_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/text_table.h"
#include "config/keys.h"

namespace stridewise {
namespace {

constexpr size_t kMostTableRows = 40;

struct Column {
  std::string title;
  bool right_aligned = false;
  std::function<std::string(const Standing&)> cell;
};

// A column for each swept key, and one for both caches where their orders are always equal.
std::vector<Column> setting_columns(const SweepResult& result) {
  const std::vector<SweepPoint>& points = result.points;
  const Overrides& keys = points.front().settings;
  const auto index_of = [&](const char* key) {
    return static_cast<size_t>(std::ranges::find(keys, key, &Overrides::value_type::first) - keys.begin());
  };
  const size_t prefill = index_of(kPrefillOrderKey);
  const size_t autoregressive = index_of(kArOrderKey);
  const bool one_order =
      std::max(prefill, autoregressive) < keys.size() && std::ranges::all_of(points, [&](const auto& point) {
        return point.settings[prefill].second == point.settings[autoregressive].second;
      });
  std::vector<Column> columns;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (one_order && i == autoregressive) continue;
    const bool is_order = is_cache_order_key(keys[i].first);
    const auto cell = [&result, i, is_order](const Standing& standing) -> std::string {
      const auto& [key, value] = result.points[standing.point].settings[i];
      const std::optional<AxisOrder> order = is_order ? result.rows[standing.point].order(key) : std::nullopt;
      if (!order) return value.empty() ? "(none)" : value;
      return order_digits(*order) + " " + order_names(*order);
    };
    columns.push_back({one_order && i == prefill ? "order of both caches" : keys[i].first, false, cell});
  }
  return columns;
}

std::string marks_of(const Standing& standing, const Row& row) {
  std::vector<std::string> marks;
  if (standing.best) marks.emplace_back(standing.rank == 1 ? "best" : "tied");
  if (standing.status != Status::ok) marks.push_back(status_name(standing.status));
  if (row.metric("anchor_noisy") > 0) marks.emplace_back("noisy");
  return join(marks, " ");
}

bool has_targets(const SweepResult& result) {
  const Json config = result.rows.front().config();
  return config.contains("max_ttft_ms") || config.contains("max_tpot_ms");
}

std::vector<Column> table_columns(const SweepResult& result) {
  std::vector<Column> columns = setting_columns(result);
  columns.insert(columns.begin(),
                 {"#", true, [](const Standing& s) { return s.rank > 0 ? std::to_string(s.rank) : "-"; }});
  columns.push_back({"tokens/s", true, [](const Standing& s) {
                       return s.score ? fmt::format("{:.1f}", s.speed.rate.value_or(0)) : "-";
                     }});
  columns.push_back({"speedup", true, [](const Standing& s) {
                       return s.score ? fmt::format("{:.2f}x", s.score->value) : "-";
                     }});
  columns.push_back({"interval", false, [](const Standing& s) {
                       return s.score ? fmt::format("{:.2f}-{:.2f}", s.score->low, s.score->high) : "-";
                     }});
  // Those that any row has.
  for (const auto& [title, metric, format, factor] :
       {std::tuple{"TTFT ms", "median_ttft_ms", "{:.0f}", 1},
        {"TPOT ms", "median_tpot_ms", "{:.1f}", 1},
        {"in time", has_targets(result) ? "good_share" : "", "{:.0f}%", 100},
        {"KL", "quality_mean_kl", "{:.5f}", 1},
        {"top-1", "quality_top_token_agreement", "{:.0f}%", 100}}) {
    const auto cell = [&rows = result.rows, name = metric, form = format, times = factor](const Standing& s) {
      const std::optional<double> value = rows[s.point].metric(name);
      return value ? fmt::format(fmt::runtime(form), times * *value) : "-";
    };
    if (std::ranges::any_of(result.rows,
                            [name = metric](const Row& row) { return row.metric(name).has_value(); }))
      columns.push_back({title, true, cell});
  }
  columns.push_back({"", false, [&](const Standing& s) { return marks_of(s, result.rows[s.point]); }});
  return columns;
}

std::string table_text(const std::vector<Column>& columns, std::span<const Standing> standings) {
  TextRows rows(standings.size() + 1);
  std::string alignments;
  for (const Column& column : columns) {
    alignments += column.right_aligned ? '>' : '<';
    rows.front().push_back(column.title);
    for (size_t i = 0; i < standings.size(); ++i) rows[i + 1].push_back(column.cell(standings[i]));
  }
  return aligned_rows(rows, alignments, "");
}

std::string legend_text(const SweepResult& result, const Standing& first) {
  const Row& row = result.rows[first.point];
  const std::string measure = row.is_of_a_load() ? row.dimension("anchor_measure")
                              : row.metric("autoregressive_step_in_ms")
                                  ? "generate throughput over that of the anchor"
                                  : "prefill throughput over that of the anchor";
  std::string text = fmt::format(
      "speedup: {}, timed in turns with it. tokens/s also moves\n"
      "with the machine's load. anchor: {}\n"
      "tied: its interval overlaps the best one's. noisy: its speedup is uncertain by more than 5%\n",
      measure, result.anchor.empty() ? "the config without the swept values" : arguments_text(result.anchor));
  if (row.is_of_a_load()) {
    text += fmt::format(
        "TTFT, TPOT: median times to the first token and for each later one{}\nThe output check: {}\n",
        has_targets(result) ? ". in time: met the targets" : "", row.dimension("check_reference"));
  } else if (row.metric("quality_mean_kl")) {
    text += fmt::format("KL, top-1: mean divergence from {}, and how often the top token agrees\n",
                        row.dimension("quality_reference"));
  }
  return text;
}

std::string verdict_text(const SweepResult& result, const std::vector<Standing>& standings) {
  const Standing& winner = standings.front();
  if (winner.rank == 0) return "No point can win.\n";
  const auto ties = std::ranges::count_if(standings, &Standing::best) - 1;
  const bool beats_anchor = winner.score.value_or(Interval{}).low > 1;
  return fmt::format("Best{}{}:\n  {}\n", ties > 0 ? fmt::format(", tied with {} more", ties) : "",
                     beats_anchor ? "" : ", though not measurably faster than the anchor",
                     arguments_text(result.points[winner.point].settings));
}

}  // namespace

std::string ranking_text(const SweepResult& result, const std::vector<Standing>& standings) {
  const size_t shown = std::min(standings.size(), kMostTableRows);
  std::string text = table_text(table_columns(result), std::span(standings).first(shown));
  if (shown < standings.size())
    text += fmt::format("and {} more in ranking.json\n", standings.size() - shown);
  if (standings.front().score) text += '\n' + legend_text(result, standings.front());
  return fmt::format("{}\n{}\nRows and each point's config are in {}\n", text,
                     verdict_text(result, standings), result.folder.string());
}

Json ranking_json(const SweepResult& result, const std::vector<Standing>& standings) {
  Json ranking = Json::array();
  for (const Standing& standing : standings) {
    const SweepPoint& point = result.points[standing.point];
    Json entry = {{"rank", standing.rank > 0 ? Json(standing.rank) : Json()},
                  {"tied_with_best", standing.best},
                  {"status", status_name(standing.status)},
                  {"sweep_point", standing.point},
                  {"run_tag", point.run_tag}};
    for (const auto& [key, value] : point.settings) entry["settings"][key] = value;
    if (standing.score) {
      entry["speedup"] = standing.score->value;
      entry["speedup_interval"] = {standing.score->low, standing.score->high};
    }
    ranking.push_back(std::move(entry));
  }
  return ranking;
}

}  // namespace stridewise
