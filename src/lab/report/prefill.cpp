#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {

std::string prefill_section(const Points& points) {
  constexpr std::string_view kStart = "prefill_";
  constexpr std::string_view kEnd = "_time_in_ms";
  const Point& point = points.ranked.front();
  std::map<int, std::string> rows;  // by length, since the history keeps metrics by name
  for (const auto& [name, milliseconds, is_count] : point.row->metrics) {
    if (!name.starts_with(kStart) || !name.ends_with(kEnd) || milliseconds <= 0) continue;
    const std::optional<int> tokens =
        parse_number<int>(name.substr(kStart.size(), name.size() - kStart.size() - kEnd.size()));
    if (!tokens) continue;
    const std::optional<double> low = point.metric(name + "_low");
    const std::optional<double> high = point.metric(name + "_high");
    rows[*tokens] = fmt::format(
        R"(<tr><td class=number>{}</td><td class=number>{}</td><td class="number soft">{}</td><td class=number>{}</td></tr>)",
        with_thousands(*tokens), figure_text(milliseconds),
        low && high ? figure_text(*low) + " – " + figure_text(*high) : "",
        figure_text(1000 * *tokens / milliseconds));
  }
  if (rows.empty()) return "";
  return section(
      "prefill", "Prefill",
      "<table><tr><th class=number>Prompt tokens</th><th class=number>ms</th><th class=number>Interval</th>"
      "<th class=number>Tokens a second</th></tr>\n" +
          join(rows, "", [](const auto& row) { return row.second; }) + "</table>\n" +
          caption("One prompt at a time, at the first point."));
}

}  // namespace stridewise::report
