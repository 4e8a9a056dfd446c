#include <fmt/core.h>

#include <algorithm>

#include "lab/report/chart.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

struct StageWork {
  std::string name;
  double intensity = 0;  ///< operations for each byte
  double gigaops = 0;
  double share_of_limit = 0;
  bool is_memory_bound = false;
};

// The step, if it was timed, comes first.
std::vector<StageWork> stages_of(const Point& point) {
  constexpr std::string_view kRate = "_gigaops_per_second";
  std::vector<StageWork> stages;
  for (const Metric& metric : point.row->metrics) {
    if (!metric.name.ends_with(kRate)) continue;
    std::string group = metric.name.substr(0, metric.name.size() - kRate.size());
    const auto figure = [&](const char* name) { return point.metric(group + name).value_or(0); };
    const double gigaops = point.metric(metric.name).value_or(0);
    const double traffic = figure("_traffic_gb_per_second");
    if (gigaops <= 0 || traffic <= 0) continue;
    StageWork stage{group, gigaops / traffic, gigaops, figure("_share_of_limit"),
                    figure("_share_of_memory_limit") >= figure("_share_of_arithmetic_limit")};
    std::ranges::replace(stage.name, '_', ' ');
    if (group == "autoregressive") stage.name = "step";
    stages.insert(group == "autoregressive" ? stages.begin() : stages.end(), stage);
  }
  return stages;
}

void draw_roof(Chart& chart, double bandwidth, double peak, std::string_view kind) {
  const double start = std::max(chart.x().low, chart.y().low / bandwidth);
  chart.line({{start, start * bandwidth}, {peak / bandwidth, peak}, {chart.x().high, peak}}, "roof");
  chart.label(chart.x().high, peak, fmt::format("{} peak, {}", kind, figure_text(peak)), kind == "int8");
}

}  // namespace

std::string roofline_section(const Points& points) {
  const Point& point = points.ranked.front();
  const std::vector<StageWork> stages = stages_of(point);
  const double bandwidth = point.metric("machine_memory_gb_per_second").value_or(0);
  const double float_peak = point.metric("machine_float_gigaops_per_second").value_or(0);
  const double int8_peak = point.metric("machine_int8_gigaops_per_second").value_or(0);
  if (stages.empty() || bandwidth <= 0 || float_peak <= 0) return "";
  const double peak = std::max(float_peak, int8_peak);
  const auto [least, most] = std::ranges::minmax(stages, {}, &StageWork::intensity);
  const double slowest = std::ranges::min(stages, {}, &StageWork::gigaops).gigaops;
  Chart chart(
      log_scale("Operations for each byte of memory", std::min(least.intensity, float_peak / bandwidth) / 2,
                std::max(most.intensity, 3 * peak / bandwidth)),
      log_scale("Billion operations a second", std::min(slowest, float_peak / 2), 1.3 * peak),
      "The roofline");
  draw_roof(chart, bandwidth, float_peak, "float");
  if (int8_peak > 0) draw_roof(chart, bandwidth, int8_peak, "int8");
  for (const StageWork& stage : stages) {
    chart.mark(stage.intensity, stage.gigaops, &stage == stages.data() ? Mark::chosen : Mark::main,
               stage.name);
    chart.label(stage.intensity, stage.gigaops, stage.name, false);
  }
  const StageWork& first = stages.front();
  return section(
      "roofline", "Roofline",
      chart.svg() +
          caption(fmt::format("The first point's {} reaches {:.0f}% of what {} allows. The slope is this "
                              "machine's memory, measured at {} GB a second.",
                              escaped(first.name), 100 * first.share_of_limit,
                              first.is_memory_bound ? "memory" : "arithmetic", figure_text(bandwidth))));
}

}  // namespace stridewise::report
