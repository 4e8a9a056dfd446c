#include "lab/history/history.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/numbers.h"
#include "lab/report/chart.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

constexpr size_t kMostRunsDrawn = 60;

// Runs are spaced evenly, and a few carry their date.
Scale scale_of_runs(const std::vector<PastFigure>& past) {
  constexpr size_t kMostDates = 4;
  Scale scale{.title = "Runs, oldest first", .low = -0.5, .high = static_cast<double>(past.size()) - 0.5};
  for (size_t run = 0; run < past.size(); run += ceil_div(past.size(), kMostDates)) {
    scale.ticks.emplace_back(run, past[run].run.time.substr(0, std::string_view("2025-01-28").size()));
  }
  return scale;
}

}  // namespace

std::string history_section(const Points& points, const std::string& history_file) {
  const Point& point = points.ranked.front();
  std::vector<PastFigure> past;
  if (point.speed.time_in_ms) past = past_figures(history_file, *point.row, point.speed.time_metric);
  if (past.size() < 2) return "";
  past.erase(past.begin(), past.end() - static_cast<ptrdiff_t>(std::min(past.size(), kMostRunsDrawn)));
  const double longest = std::ranges::max(past, {}, &PastFigure::value).value;
  Chart chart(scale_of_runs(past), linear_scale("Milliseconds (lower is better)", 0, longest),
              "The time of each run");
  std::vector<std::pair<double, double>> corners;
  corners.reserve(past.size());
  for (const PastFigure& figure : past) corners.emplace_back(corners.size(), figure.value);
  chart.line(corners, "trend");
  for (size_t run = 0; run < past.size(); ++run) {
    const auto& [info, value] = past[run];
    chart.mark(static_cast<double>(run), value, run + 1 == past.size() ? Mark::chosen : Mark::main,
               fmt::format("{} ms: {}, {}, {}", figure_text(value), info.name, info.build, info.time));
  }
  chart.label(corners.back().first, corners.back().second, figure_text(past.back().value) + " ms", false);
  return section(
      "history", "History",
      chart.svg() +
          caption(fmt::format(
              "{} runs of the first point's settings on this machine. {} tells a real step from noise.",
              past.size(), code("stridewise history check"))));
}

}  // namespace stridewise::report
