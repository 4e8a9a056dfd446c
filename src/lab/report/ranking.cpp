#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "lab/report/chart.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

constexpr size_t kMostRanked = 15;
constexpr size_t kMostBarred = 8;

std::string key_title(const std::string& key) {
  if (key == kPrefillOrderKey) return "Prefill cache";
  if (key == kArOrderKey) return "Autoregressive cache";
  std::string html;
  for (const char character : escaped(key)) html += character == '_' ? "_<wbr>" : std::string(1, character);
  return html;
}

std::string setting_cell(const Point& point, const std::string& key, bool is_crowded) {
  const std::optional<AxisOrder> order =
      key == kPrefillOrderKey || key == kArOrderKey ? point.row->order(key) : std::nullopt;
  if (order && is_crowded)
    return fmt::format(R"(<td title="{}">{}</td>)", order_names(*order), order_digits(*order));
  if (order)
    return fmt::format("<td class=order>{} <span>{}</span></td>", order_digits(*order), order_names(*order));
  const std::string& value = point.dimension(key);
  return value.empty() ? "<td class=soft>none</td>" : "<td>" + escaped(value) + "</td>";
}

std::string interval_plot(const Points& points, const Point& point, const Scale& scale) {
  const Interval score = point.score.value();
  const auto at = [&](double value) { return 100 * scale.share(value); };
  return fmt::format(
      R"(<td class=plot><div class="track {}">{}<i style="left:{:.1f}%;width:{:.1f}%"></i><i class=dot style="left:{:.1f}%"></i></div></td>)",
      point.best ? "best" : "",
      points.basis == Basis::speedup ? fmt::format(R"(<i class=one style="left:{:.1f}%"></i>)", at(1)) : "",
      at(score.low), at(score.high) - at(score.low), at(score.value));
}

std::string remarks_on(const Points& points, const Point& point) {
  std::vector<std::string> remarks;
  if (&point == points.best()) remarks.emplace_back(points.tuning.empty() ? "best" : "chosen");
  if (&point != points.best() && point.best) remarks.emplace_back("tied");
  if (point.dimension("run_tag") == "start") remarks.emplace_back("start");
  if (point.is_trial) remarks.emplace_back("trial");
  if (point.metric("anchor_noisy") > 0) remarks.emplace_back("noisy");
  return join(remarks, ", ");
}

Scale scale_for(const Points& points, const std::vector<const Point*>& shown) {
  const double first = points.basis == Basis::speedup ? 1 : shown.front()->score.value().value;
  Scale scale{.low = first * 0.99, .high = first * 1.01};
  for (const Point* point : shown) {
    scale.low = std::min(scale.low, point->score.value().low * 0.99);
    scale.high = std::max(scale.high, point->score.value().high * 1.01);
  }
  return scale;
}

std::string ranked_table(const Points& points, const std::vector<const Point*>& shown) {
  const Scale scale = scale_for(points, shown);
  const bool has_intervals = std::ranges::any_of(
      shown, [](const Point* point) { return point->score.value().low < point->score.value().high; });
  // Keys that are the same all down the table would only crowd it.
  std::vector<std::string> keys = points.varied_keys;
  keys.insert(keys.end(), points.varied_labels.begin(), points.varied_labels.end());
  std::erase_if(keys, [&](const std::string& key) {
    return shown.size() > 1 && std::ranges::all_of(shown, [&](const Point* point) {
             return point->dimension(key) == shown.front()->dimension(key);
           });
  });

  std::string html = "<div class=scroll><table><tr><th class=number>#</th>";
  html += fmt::format("<th class=number>{}</th>", points.score_title());
  for (const std::string& key : keys) html += "<th>" + key_title(key) + "</th>";
  html += fmt::format("{}<th></th><th></th></tr>\n", has_intervals ? "<th class=number>Interval</th>" : "");
  for (const Point* point : shown) {
    const Interval score = point->score.value();
    html += fmt::format("<tr{}><td class=number>{}</td>", point == points.best() ? " class=first" : "",
                        point->rank);
    html += fmt::format("<td class=number>{}</td>", points.score_text(score.value));
    for (const std::string& key : keys) html += setting_cell(*point, key, keys.size() > 3);

    if (has_intervals) {
      html += fmt::format(R"(<td class="number soft">{}</td>)", points.interval_text(score, "–"));
    }
    html += interval_plot(points, *point, scale) +
            fmt::format("<td class=\"soft order\">{}</td></tr>\n", remarks_on(points, *point));
  }
  return html + "</table></div>\n";
}

std::string ranking_caption(const Points& points, size_t shown, size_t all) {
  std::string html = shown < all ? fmt::format("The first {} of {}. ", shown, all) : "";
  if (points.is_estimate())
    return caption(html +
                   "These are the compiler's estimates, and have no interval. Further right is better.");
  if (points.basis == Basis::speedup) {
    html +=
        fmt::format("The dashed line is {}. ", points.tuning.empty() ? "the anchor" : "the starting point");
  }
  if (!points.ranked.front().row->is_ours()) {
    return caption(html +
                   "MaxText's rows hold one mean each, so there are no intervals but for repeated rows, "
                   "whose median is shown.");
  }
  if (points.is_load() && points.basis != Basis::speedup) return caption(html + "Each point ran once.");
  html += "Bars are 95% intervals, and a filled dot cannot be told apart from the first.";
  if (!points.tuning.empty())
    html += " A trial is a rough figure from the search; the others were measured afresh.";
  return caption(html);
}

std::string barred_list(const Points& points, const std::vector<const Point*>& barred) {
  if (barred.empty()) return "";
  std::string html = fmt::format("<h3>Cannot win: {}</h3><ul>", barred.size());
  for (const Point* point : std::span(barred).first(std::min(barred.size(), kMostBarred))) {
    const std::string& reason = point->row->reason();
    html += fmt::format(
        "<li>{} <b>{}</b>{}</li>\n", code(points.arguments_of(*point)),
        escaped(point->status == Status::ok ? "no comparable figure" : status_name(point->status)),
        reason.empty() ? "" : ": " + escaped(reason));
  }
  if (barred.size() > kMostBarred) html += fmt::format("<li>and {} more</li>", barred.size() - kMostBarred);
  return html + "</ul>\n";
}

}  // namespace

std::string ranking_section(const Points& points) {
  std::vector<const Point*> shown;
  std::vector<const Point*> barred;
  for (const Point& point : points.ranked) (point.can_win() ? shown : barred).push_back(&point);
  if (shown.size() == 1 && barred.empty()) return "";
  const size_t all = shown.size();
  shown.resize(std::min(all, kMostRanked));
  const std::string table =
      shown.empty() ? "" : ranked_table(points, shown) + ranking_caption(points, shown.size(), all);
  return section("ranking", "Ranked points", table + barred_list(points, barred));
}

}  // namespace stridewise::report
