#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

std::string tile(std::string_view title, std::string_view value, std::string_view detail = "") {
  return fmt::format("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>", escaped(title), escaped(value),
                     escaped(detail));
}

std::string tiles_of(const Points& points, const Point& best) {
  const Interval score = best.score.value();
  const std::string interval = points.interval_text(score, "to");
  const bool is_per_token = points.basis == Basis::cycles && cycles_rule(*best.row).per_token;
  std::string html = tile(points.score_title(), points.score_text(score.value),
                          is_per_token ? "for each token of a step" : interval);
  if (best.speed.rate && points.basis != Basis::rate)
    html += tile("Tokens a second", figure_text(*best.speed.rate));
  if (const std::optional<double> capacity = best.metric("capacity_requests_per_second")) {
    html = tile("Capacity", figure_text(*capacity),
                fmt::format("requests a second, {} to {}",
                            figure_text(best.metric("capacity_requests_per_second_low").value_or(0)),
                            figure_text(best.metric("capacity_requests_per_second_high").value_or(0)))) +
           html;
  }
  if (best.row->is_of_a_load()) {
    for (const auto& [title, name] : Overrides{{"First token", "ttft_ms"}, {"Each later token", "tpot_ms"}}) {
      if (const std::optional<double> median = best.metric("median_" + name))
        html += tile(title, figure_text(*median) + " ms",
                     "p99 " + figure_text(best.metric("p99_" + name).value_or(0)));
    }
    if (const std::optional<double> goodput = best.metric("goodput"))
      html += tile("Requests a second", figure_text(*goodput),
                   best.metric("good_share") < 1 ? fmt::format("the {:.0f}% that came in time",
                                                               100 * best.metric("good_share").value_or(0))
                                                 : "");
  } else if (best.speed.time_in_ms && points.basis != Basis::time) {
    html += tile(best.speed.time_metric.starts_with("prefill") ? "One prefill" : "One step",
                 figure_text(*best.speed.time_in_ms) + " ms");
  }
  const std::optional<double> weights = best.metric("memory_weight_bytes");
  const std::optional<double> cache = best.metric("memory_cache_bytes");
  if (weights && cache) html += tile("Weights and caches", bytes_text(*weights + *cache));
  if (const std::optional<double> bytes = best.metric(kEstimatedBytes);
      bytes && points.basis == Basis::cycles) {
    html += tile("Estimated memory", bytes_text(*bytes), "on each device");
  }
  if (const std::optional<double> kl = best.metric("quality_mean_kl")) {
    html += tile("Mean KL", fmt::format("{:.2g}", *kl), "from " + best.dimension("quality_reference"));
  }
  return "<dl class=tiles>" + html + "</dl>\n";
}

std::string verdict_of(const Points& points, const Point& best) {
  const auto compared = std::ranges::count_if(points.ranked, &Point::can_win);
  if (points.ranked.size() == 1) return "This run has one point. Use sweep or tune to compare settings.";
  if (best.metric("capacity_requests_per_second"))
    return "This is the highest rate of arrivals that met the targets.";
  const auto ties = std::ranges::count_if(points.ranked, &Point::best) - 1;
  const std::string tied = ties > 0 ? fmt::format(" {} more cannot be told apart from it.", ties) : "";
  const Interval score = best.score.value();
  if (points.is_estimate()) {
    return fmt::format(
        "Of {} points, the compiler expects this one to {}. Measure it before relying on it.{}", compared,
        points.basis == Basis::cycles ? "be fastest" : "need the least memory", tied);
  }
  if (points.basis != Basis::speedup) {
    return fmt::format(
        "This is the fastest of {} points. They were not timed in turns, so a small lead may be noise.{}",
        compared, tied);
  }
  if (score.low <= 1)
    return fmt::format("None of the {} points is measurably faster than the anchor. This one led.", compared);
  return fmt::format("The best of {} points is {:.0f}% faster than the anchor.{}", compared,
                     100 * (score.value - 1), tied);
}

std::string to_copy(std::string_view title, std::string_view text) {
  return text.empty() ? "" : fmt::format("<h3>{}</h3><pre>{}</pre>\n", escaped(title), escaped(text));
}

std::string anchor_caption(const Points& points, const Point& best) {
  if (points.basis != Basis::speedup) return "";
  std::vector<std::string> settings;
  for (const auto& [key, value] : best.row->anchor().value_or(Overrides()))
    settings.push_back(fmt::format("{}={}", key, value));
  return caption("Every point was timed in turns with the anchor: the config " +
                 (settings.empty() ? "without the swept values" : "with " + code(join(settings, " "))) + ".");
}

std::string tuning_html(const Points& points) {
  const Json& tuning = points.tuning;
  std::string html = fmt::format("<p class=verdict>{}</p>\n", escaped(tuning.value("summary", "")));
  if (points.best() != nullptr) html += tiles_of(points, *points.best());
  html += to_copy("What changes", tuning.value("changed_arguments", ""));
  const bool on_cpu = points.best() != nullptr && points.best()->row->ran_on_a_cpu();
  html += to_copy(on_cpu ? "All tuned settings. They are this CPU's, and say little about a TPU or GPU"
                         : "Arguments for MaxText",
                  tuning.value("maxtext_arguments", ""));
  html += to_copy("To start it", tuning.value("command", ""));
  if (tuning.value("config_file", Json()).is_string())
    html += to_copy("Config file", tuning.value("config_file", ""));
  std::string notes;
  for (const Json& note : tuning.value("notes", Json::array()))
    notes += "<li>" + escaped(note.get<std::string>()) + "</li>";
  return notes.empty() ? html : html + "<ul>" + notes + "</ul>\n";
}

}  // namespace

std::string recommendation_section(const Points& points) {
  std::string html;
  if (!points.tuning.empty()) {
    html = tuning_html(points);
  } else if (const Point* best = points.best()) {
    html = fmt::format("<p class=verdict>{}</p>\n", escaped(verdict_of(points, *best))) +
           tiles_of(points, *best) + to_copy("Add these arguments", points.arguments_of(*best)) +
           anchor_caption(points, *best);
  } else {
    html =
        "<p class=verdict>No point can be recommended: none has a usable figure. The ranking says why.</p>\n";
  }
  return section("recommendation", "Recommendation", html);
}

}  // namespace stridewise::report
