#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lab/report/chart.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

constexpr double kSmallestKl = 1e-6;  // exact mode's 0 has no place on a logarithmic axis

double drawn_kl(const Point& point) {
  return std::max(point.metric("quality_mean_kl").value_or(0), kSmallestKl);
}

std::string precision_name(const Point& point) {
  const std::string& weights = point.dimension("quantization");
  std::string name = weights.empty() ? "float" : weights;
  if (point.dimension("quantize_kvcache") == "True")
    name += fmt::format(", {} cache", point.dimension("kv_quant_dtype"));
  return name;
}

std::optional<double> kl_limit_of(const Points& points) {
  const Json config = points.ranked.front().row->config();
  if (!config.contains("max_kl") || !config["max_kl"].is_number() || config["max_kl"] < 0)
    return std::nullopt;
  return std::max(config["max_kl"].get<double>(), kSmallestKl);
}

Chart empty_quality_chart(const Points& points, const std::vector<const Point*>& judged,
                          std::optional<double> limit) {
  std::vector<double> kls;
  std::vector<double> scores;
  if (limit) kls.push_back(*limit);
  for (const Point* point : judged) {
    kls.push_back(drawn_kl(*point));
    scores.push_back(point->score.value().value);
  }
  return {
      log_scale("Mean KL divergence (further left is better)", std::ranges::min(kls), std::ranges::max(kls)),
      linear_scale(points.score_title(), std::ranges::min(scores), std::ranges::max(scores)),
      "Speed against quality"};
}

}  // namespace

std::string quality_section(const Points& points) {
  constexpr const char* kTitle = "Speed against quality";
  std::vector<const Point*> judged;
  for (const Point& point : points.ranked) {
    if (point.score && point.metric("quality_mean_kl")) judged.push_back(&point);
  }
  if (judged.empty() || points.is_load()) return "";
  const std::optional<double> limit = kl_limit_of(points);
  Chart chart = empty_quality_chart(points, judged, limit);
  if (limit) chart.line({{*limit, chart.y().low}, {*limit, chart.y().high}}, "limit");

  std::set<double> labelled;  // a precision has one KL, and its fastest point comes first
  std::vector<std::pair<const Point*, Mark>> marks;
  for (const Point* point : judged) {
    const bool leads = labelled.insert(drawn_kl(*point)).second;
    if (leads) chart.label(drawn_kl(*point), point->score.value().value, precision_name(*point));
    const Mark usable = point == points.best() ? Mark::chosen : leads ? Mark::main : Mark::other;
    marks.emplace(marks.begin(), point, point->can_win() ? usable : Mark::barred);
  }
  for (const auto& [point, mark] : marks)
    chart.mark(drawn_kl(*point), point->score.value().value, mark, points.arguments_of(*point));
  return section(
      "quality", kTitle,
      chart.svg() +
          caption(fmt::format("Divergence from {}. The diamond is recommended, and a cross cannot win.{}",
                              escaped(judged.front()->dimension("quality_reference")),
                              limit ? " The dashed line is " + code("max_kl") + "." : "")));
}

}  // namespace stridewise::report
