// Servers under load: what throughput costs in each latency, and how the two latencies are distributed.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "lab/load/figures.h"
#include "lab/report/chart.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

struct LatencyKind {
  const char* title;
  const char* median;
  const char* target;
  const char* quantiles;
};

constexpr std::array<LatencyKind, 2> kLatencyKinds = {
    {{"Time to the first token, ms", "median_ttft_ms", "max_ttft_ms", load::kTtftQuantiles},
     {"Time for each later token, ms", "median_tpot_ms", "max_tpot_ms", load::kTpotQuantiles}}};

using Corners = std::vector<std::pair<double, double>>;

std::optional<double> target_of(const Points& points, const LatencyKind& kind) {
  const Json target = points.ranked.front().row->config().value(kind.target, Json());
  return target.is_number() && target >= 0 ? std::optional(target.get<double>()) : std::nullopt;
}

// Logarithmic where the times differ too much to be told apart otherwise.
Chart chart_over_latency(const LatencyKind& kind, std::vector<double> times, std::optional<double> target,
                         Scale y) {
  if (target) times.push_back(*target);
  const auto [least, most] = std::ranges::minmax(times);
  const std::string description = y.title + " against " + to_lower(kind.title);
  Chart chart(
      least > 0 && most > 30 * least ? log_scale(kind.title, least, most) : linear_scale(kind.title, 0, most),
      std::move(y), description);
  if (target) {
    chart.line({{*target, chart.y().low}, {*target, chart.y().high}}, "limit");
    chart.label(*target, chart.y().low, "target");
  }
  return chart;
}

// Its values alone, as `4 on`; the tip and the table name their keys.
std::string short_name(const Points& points, const Point& point) {
  const double rate = point.metric("request_rate").value_or(0);
  if (point.dimension("run_tag") == "capacity")
    return rate > 0 ? figure_text(rate) + "/s" : point.dimension("concurrency") + " at once";
  const std::string name = join(points.settings_of(point), " ", &Overrides::value_type::second);
  return name.size() <= 22 ? name : fmt::format("#{}", point.rank);
}

std::string trade_off_svg(const Points& points, const LatencyKind& kind) {
  std::vector<const Point*> drawn;
  std::vector<double> times;
  double highest = 0;
  const auto place_of = [&](const Point* point) {
    return std::pair(point->metric(kind.median).value_or(0), point->metric("output_throughput").value_or(0));
  };
  for (const Point& point : points.ranked) {
    if (!point.metric(kind.median) || !point.metric("output_throughput")) continue;
    times.push_back(place_of(drawn.emplace_back(&point)).first);
    highest = std::max(highest, place_of(&point).second);
  }
  if (drawn.size() < 2) return "";
  Chart chart = chart_over_latency(kind, times, target_of(points, kind),
                                   linear_scale("Output tokens a second", 0, highest));
  if (points.best() != nullptr)
    chart.label(place_of(points.best()).first, place_of(points.best()).second,
                short_name(points, *points.best()));

  // A best trade-off is faster than every point with a shorter wait.
  std::ranges::sort(drawn, {}, place_of);
  Corners frontier;
  std::vector<std::pair<Mark, const Point*>> marks;
  for (const Point* point : drawn) {
    const bool leads =
        point->status == Status::ok && (frontier.empty() || place_of(point).second > frontier.back().second);
    if (leads) frontier.push_back(place_of(point));
    if (leads && point != points.best())
      chart.label(frontier.back().first, frontier.back().second, short_name(points, *point));
    marks.emplace_back(point == points.best()        ? Mark::chosen
                       : point->status != Status::ok ? Mark::barred
                       : leads                       ? Mark::main
                                                     : Mark::other,
                       point);
  }
  chart.line(frontier, "trend");
  std::ranges::stable_sort(marks, {}, &std::pair<Mark, const Point*>::first);
  for (const auto& [mark, point] : marks)
    chart.mark(place_of(point).first, place_of(point).second, mark, points.arguments_of(*point));
  return "<div>" + chart.svg() + "</div>";
}

Corners distribution_of(const Point& point, const LatencyKind& kind) {
  const std::vector<std::string> quantiles = split(point.dimension(kind.quantiles), ',');
  Corners corners;
  for (const std::string& text : quantiles) {
    const std::optional<double> time = parse_number<double>(text);
    if (!(time >= 0) || quantiles.size() < 2) return {};
    corners.emplace_back(
        *time, 100.0 * static_cast<double>(corners.size()) / static_cast<double>(quantiles.size() - 1));
  }
  return corners;
}

std::string distribution_svg(const Points& points, const LatencyKind& kind) {
  constexpr size_t kMostCurves = 6;
  std::vector<Corners> curves;
  std::vector<double> times;
  for (const Point& point : points.ranked) {
    Corners curve = distribution_of(point, kind);
    if (curve.empty() || curves.size() == kMostCurves || (!curves.empty() && !point.can_win())) continue;
    times.insert(times.end(), {curve.front().first, curve.back().first});
    curves.push_back(std::move(curve));
  }
  if (curves.empty()) return "";
  const Scale shares = {"Requests that took no longer",
                        0,
                        100,
                        false,
                        {{0, "0%"}, {25, "25%"}, {50, "50%"}, {75, "75%"}, {100, "100%"}}};
  Chart chart = chart_over_latency(kind, times, target_of(points, kind), shares);
  for (size_t index = curves.size(); index-- > 0;) chart.line(curves[index], index == 0 ? "trend" : "faint");
  const auto [median, half] = curves.front()[curves.front().size() / 2];
  chart.mark(median, half, Mark::chosen, "The first point's median");
  chart.label(median, half, figure_text(median) + " ms", false);
  return "<div>" + chart.svg() + "</div>";
}

}  // namespace

std::string latency_sections(const Points& points) {
  std::string trade_offs;
  std::string distributions;
  for (const LatencyKind& kind : kLatencyKinds) {
    trade_offs += trade_off_svg(points, kind);
    distributions += distribution_svg(points, kind);
  }
  const auto pair = [](const char* id, const char* title, const std::string& svg, const std::string& text) {
    return svg.empty() ? "" : section(id, title, "<div class=pair>" + svg + "</div>" + caption(text));
  };
  return pair("trade-offs", "Throughput against latency", trade_offs,
              "Each point is at its median; up and left is better. The line joins the best trade-offs, which "
              "no other "
              "point beats in both. The diamond is recommended, and a cross cannot win.") +
         pair("distributions", "How the latencies are distributed", distributions,
              points.ranked.size() > 1
                  ? "The blue line is the first point, and the grey ones are those that follow it."
                  : "A steep line means that all requests waited about as long.");
}

}  // namespace stridewise::report
