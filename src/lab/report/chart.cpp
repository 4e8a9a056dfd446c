#include "lab/report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lab/report/html.h"

namespace stridewise::report {
namespace {

constexpr double kChartWidth = 460;
constexpr double kChartHeight = 310;
constexpr double kPlotLeft = 60;
constexpr double kPlotRight = 440;
constexpr double kPlotTop = 12;
constexpr double kPlotBottom = 264;

// Rows can hold any number. Beyond these, a scale's arithmetic would overflow or its ticks would be
// countless.
constexpr double kSmallestDrawn = 1e-12;
constexpr double kLargestDrawn = 1e15;

}  // namespace

double Scale::share(double value) const {
  const double held = std::clamp(value, low, high);
  return logarithmic ? std::log(held / low) / std::log(high / low) : (held - low) / (high - low);
}

Scale linear_scale(std::string title, double least, double most) {
  most = std::clamp(most, kSmallestDrawn, kLargestDrawn);
  least = std::min(least, most);
  const double margin = std::max(0.08 * (most - least), 0.01 * most);
  const double rough = (most - least + 2 * margin) / 5;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
  const auto first = static_cast<int>(std::floor(std::max(least - margin, 0.0) / step));
  const auto last = static_cast<int>(std::ceil((most + margin) / step));
  Scale scale{.title = std::move(title), .low = first * step, .high = last * step};
  for (int tick = first; tick <= last; ++tick) {
    scale.ticks.emplace_back(tick * step,
                             step >= 100 ? figure_text(tick * step) : fmt::format("{:.5g}", tick * step));
  }
  return scale;
}

Scale log_scale(std::string title, double least, double most) {
  const auto exponent = [](double value) {
    return std::log10(std::clamp(value, kSmallestDrawn, kLargestDrawn));
  };
  const auto first = static_cast<int>(std::floor(exponent(least / 1.2)));
  const int last = std::max(static_cast<int>(std::ceil(exponent(most * 1.2))), first + 1);
  Scale scale{std::move(title), std::pow(10, first), std::pow(10, last), true, {}};
  for (int tick = first; tick <= last; tick += 1 + (last - first) / 7) {
    scale.ticks.emplace_back(std::pow(10, tick), figure_text(std::pow(10, tick)));
  }
  return scale;
}

Chart::Chart(Scale x, Scale y, std::string_view description) : x_(std::move(x)), y_(std::move(y)) {
  svg_ = fmt::format(R"(<svg viewBox="0 0 {} {}" role=img aria-label="{}">)", kChartWidth, kChartHeight,
                     escaped(description));
  for (const auto& [value, text] : x_.ticks) {
    line({{value, y_.low}, {value, y_.high}}, "grid");
    svg_ += fmt::format(R"(<text x={:.1f} y={} text-anchor=middle>{}</text>)", x_at(value), kPlotBottom + 17,
                        escaped(text));
  }
  for (const auto& [value, text] : y_.ticks) {
    line({{x_.low, value}, {x_.high, value}}, "grid");
    svg_ += fmt::format(R"(<text x={} y={:.1f} text-anchor=end>{}</text>)", kPlotLeft - 7, y_at(value) + 4,
                        escaped(text));
  }
  svg_ += fmt::format(R"(<text x={} y={} text-anchor=middle>{}</text>)", (kPlotLeft + kPlotRight) / 2,
                      kChartHeight - 6, escaped(x_.title));
  svg_ += fmt::format(R"svg(<text transform="translate(12 {}) rotate(-90)" text-anchor=middle>{}</text>)svg",
                      (kPlotTop + kPlotBottom) / 2, escaped(y_.title));
}

double Chart::x_at(double value) const { return std::lerp(kPlotLeft, kPlotRight, x_.share(value)); }

double Chart::y_at(double value) const { return std::lerp(kPlotBottom, kPlotTop, y_.share(value)); }

void Chart::line(const std::vector<std::pair<double, double>>& corners, std::string_view style) {
  svg_ += fmt::format("<polyline class={} points=\"", style);
  for (const auto& [x, y] : corners) svg_ += fmt::format("{:.1f},{:.1f} ", x_at(x), y_at(y));
  svg_ += "\"/>\n";
}

void Chart::mark(double x, double y, Mark kind, std::string_view tip_text) {
  const double radius = kind == Mark::chosen ? 8 : 5;
  marks_.push_back({x_at(x) - radius, x_at(x) + radius, y_at(y) - radius, y_at(y) + radius});
  svg_ += fmt::format(R"svg(<g transform="translate({:.1f} {:.1f})"><title>{}</title>)svg", x_at(x), y_at(y),
                      escaped(tip_text));
  switch (kind) {
    case Mark::other: svg_ += R"(<circle class=other r="3"/>)"; break;
    case Mark::main: svg_ += R"(<circle class=main r="4.5"/>)"; break;
    case Mark::chosen: svg_ += R"(<path class=chosen d="M0-8 8 0 0 8-8 0z"/>)"; break;
    case Mark::barred: svg_ += R"(<path class=barred d="M-4-4 4 4M4-4-4 4"/>)"; break;
  }
  svg_ += "</g>\n";
}

void Chart::label(double x, double y, std::string_view text, bool is_above) {
  labels_.push_back({x_at(x), y_at(y), std::string(text), is_above});
}

std::string Chart::svg() const {
  constexpr double kLetterWidth = 7;
  constexpr double kLineHeight = 13;
  constexpr double kGap = 9;
  std::string svg = svg_;
  std::vector<Box> taken = marks_;
  const auto is_free = [&](const Box& box) {
    return box.left >= kPlotLeft && box.right <= kChartWidth && box.top >= 0 && box.bottom <= kPlotBottom &&
           std::ranges::none_of(taken, [&](const Box& other) {
             return box.left < other.right && other.left < box.right && box.top < other.bottom &&
                    other.top < box.bottom;
           });
  };
  for (const Label& label : labels_) {
    const double width = kLetterWidth * static_cast<double>(label.text.size());
    std::vector<Box> places;
    for (const double rise : {9.0, -9.0, 0.0, 17.0, -17.0, 28.0, -28.0}) {
      const double top = label.y - kLineHeight / 2 - (label.is_above ? rise : -rise);
      for (const double left : {label.x + kGap, label.x - kGap - width, label.x - width / 2})
        places.push_back({left, left + width, top, top + kLineHeight});
    }
    const auto place = std::ranges::find_if(places, is_free);
    if (place == places.end()) continue;
    taken.push_back(*place);
    const bool ends_at_mark = place->right < label.x;
    svg += fmt::format("<text class=label x={:.1f} y={:.1f} text-anchor={}>{}</text>\n",
                       ends_at_mark ? place->right : place->left, place->bottom - 3,
                       ends_at_mark ? "end" : "start", escaped(label.text));
  }
  return svg + "</svg>\n";
}

}  // namespace stridewise::report
