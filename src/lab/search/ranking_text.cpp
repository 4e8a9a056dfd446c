#include "lab/search/ranking_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "base/text_table.h"

namespace stridewise {
namespace {

constexpr size_t kMostTableRows = 40;

struct Column {
  std::string title;
  bool right_aligned = false;
  std::function<std::string(const Standing&)> cell;
};

// A column for each swept key, and one for both caches where their orders are always equal.
std::vector<Column> setting_columns(const std::vector<SweepPoint>& points) {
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
    const bool is_order = i == prefill || i == autoregressive;
    const auto cell = [&points, i, is_order](const Standing& standing) -> std::string {
      const auto& [key, value] = points[standing.point].settings[i];
      if (!is_order) return value.empty() ? "(none)" : value;
      const AxisOrder order = parse_axis_order(value, key);
      return order_digits(order) + " " + order_names(order);
    };
    columns.push_back({one_order && is_order ? "order of both caches" : keys[i].first, false, cell});
  }
  return columns;
}

std::string marks_of(const Standing& standing) {
  std::vector<std::string> marks;
  if (standing.best) marks.emplace_back(standing.rank == 1 ? "best" : "tied");
  if (standing.status != "ok") marks.push_back(standing.status);
  if (standing.noisy) marks.emplace_back("noisy");
  return join(marks, " ");
}

std::vector<Column> table_columns(const SweepResult& result, const std::vector<Standing>& standings) {
  std::vector<Column> columns = setting_columns(result.points);
  columns.insert(columns.begin(),
                 {"#", true, [](const Standing& s) { return s.rank > 0 ? std::to_string(s.rank) : "-"; }});
  columns.push_back({"tokens/s", true, [](const Standing& s) {
                       return s.speedup ? fmt::format("{:.1f}", s.tokens_per_second) : "-";
                     }});
  columns.push_back({"speedup", true, [](const Standing& s) {
                       return s.speedup ? fmt::format("{:.2f}x", s.speedup->value) : "-";
                     }});
  columns.push_back({"interval", false, [](const Standing& s) {
                       return s.speedup ? fmt::format("{:.2f}-{:.2f}", s.speedup->low, s.speedup->high) : "-";
                     }});
  if (std::ranges::any_of(standings, [](const Standing& s) { return s.mean_kl.has_value(); })) {
    columns.push_back(
        {"KL", true, [](const Standing& s) { return s.mean_kl ? fmt::format("{:.5f}", *s.mean_kl) : "-"; }});
    columns.push_back({"top-1", true, [](const Standing& s) {
                         return s.mean_kl ? fmt::format("{:.0f}%", 100 * s.top_token_agreement) : "-";
                       }});
  }
  columns.push_back({"", false, marks_of});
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
  const Json& row = result.rows[first.point];
  std::string text = fmt::format(
      "speedup: {} throughput over that of the anchor, timed in turns with it. tokens/s also moves\n"
      "with the machine's load. anchor: {}\n"
      "tied: its interval overlaps the best one's. noisy: its speedup is uncertain by more than 5%\n",
      row["metrics"].contains("autoregressive_step_in_ms") ? "generate" : "prefill",
      result.anchor.empty() ? "the config without the swept values" : arguments_text(result.anchor));
  if (first.mean_kl) {
    text += fmt::format("KL, top-1: mean divergence from {}, and how often the top token agrees\n",
                        row["dimensions"].value("quality_reference", ""));
  }
  return text;
}

std::string verdict_text(const SweepResult& result, const std::vector<Standing>& standings) {
  const Standing& winner = standings.front();
  if (winner.rank == 0) return "No point can win.\n";
  const auto ties = std::ranges::count_if(standings, &Standing::best) - 1;
  const bool beats_anchor = winner.speedup.value_or(Interval{}).low > 1;
  return fmt::format("Best{}{}:\n  {}\n", ties > 0 ? fmt::format(", tied with {} more", ties) : "",
                     beats_anchor ? "" : ", though not measurably faster than the anchor",
                     arguments_text(result.points[winner.point].settings));
}

}  // namespace

std::string ranking_text(const SweepResult& result, const std::vector<Standing>& standings) {
  const size_t shown = std::min(standings.size(), kMostTableRows);
  std::string text = table_text(table_columns(result, standings), std::span(standings).first(shown));
  if (shown < standings.size())
    text += fmt::format("and {} more in ranking.json\n", standings.size() - shown);
  if (standings.front().speedup) text += '\n' + legend_text(result, standings.front());
  return fmt::format("{}\n{}\nRows and each point's config are in {}\n", text,
                     verdict_text(result, standings), result.folder.string());
}

Json ranking_json(const SweepResult& result, const std::vector<Standing>& standings) {
  Json ranking = Json::array();
  for (const Standing& standing : standings) {
    const SweepPoint& point = result.points[standing.point];
    Json entry = {{"rank", standing.rank > 0 ? Json(standing.rank) : Json()},
                  {"tied_with_best", standing.best},
                  {"status", standing.status},
                  {"sweep_point", standing.point},
                  {"run_tag", point.run_tag}};
    for (const auto& [key, value] : point.settings) entry["settings"][key] = value;
    if (standing.speedup) {
      entry["speedup"] = standing.speedup->value;
      entry["speedup_interval"] = {standing.speedup->low, standing.speedup->high};
    }
    ranking.push_back(std::move(entry));
  }
  return ranking;
}

}  // namespace stridewise
