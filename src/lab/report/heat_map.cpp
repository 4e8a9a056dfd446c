#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "lab/report/html.h"
#include "lab/report/layout_grid.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

constexpr double kCellWidth = 27;
constexpr double kCellHeight = 20;
constexpr double kGroupGap = 5;
constexpr double kGridLeft = 212;
constexpr double kGridTop = 166;

// The rows, or the columns, that are drawn.
struct Shown {
  std::vector<int> places;

  // From the grid's edge. Orders with another innermost axis stand a little apart.
  double offset(int place, double size) const {
    double at = 0;
    for (size_t i = 0; i < places.size() && places[i] < place; ++i)
      at += size + (i + 1 < places.size() && places[i + 1] / 6 != places[i] / 6 ? kGroupGap : 0);
    return at;
  }
};

// Only the orders that some point tried.
struct Frame {
  Shown rows;
  Shown columns;

  double left(int column) const { return kGridLeft + columns.offset(column, kCellWidth); }
  double top(int row) const { return kGridTop + rows.offset(row, kCellHeight); }
  double middle() const { return (kGridLeft + left(kOrders)) / 2; }
};

Frame frame_of(const LayoutGrid& grid) {
  Frame frame;
  const auto is_tried = [](const LayoutCell& cell) { return cell.point != nullptr; };
  for (int place = 0; place < kOrders; ++place) {
    if (std::ranges::any_of(grid.cells[place], is_tried)) frame.rows.places.push_back(place);
    if (std::ranges::any_of(grid.cells, [&](const auto& row) { return is_tried(row[place]); }))
      frame.columns.places.push_back(place);
  }
  return frame;
}

// Viridis, whose lightness rises evenly: it reads in grey, and with any colour blindness.
std::string heat_colour(double share) {
  constexpr std::array<std::array<double, 3>, 5> kStops = {
      {{68, 1, 84}, {59, 82, 139}, {33, 145, 140}, {94, 201, 98}, {253, 231, 37}}};
  const double place = std::clamp(share, 0.0, 1.0) * (kStops.size() - 1);
  const size_t below = std::min(static_cast<size_t>(place), kStops.size() - 2);
  std::string colour = "#";
  for (size_t channel = 0; channel < 3; ++channel) {
    const double level =
        std::lerp(kStops[below][channel], kStops[below + 1][channel], place - static_cast<double>(below));
    colour += fmt::format("{:02x}", std::lround(level));
  }
  return colour;
}

struct HeatRange {
  double worst = 0;
  double best = 0;
  int best_row = -1;
  int best_column = -1;

  double share(double score) const { return best > worst ? (score - worst) / (best - worst) : 1; }
};

HeatRange range_of(const LayoutGrid& grid, const Point* recommended) {
  HeatRange range{.worst = INFINITY};
  for (int row = 0; row < kOrders; ++row) {
    for (int column = 0; column < kOrders; ++column) {
      const Point* point = grid.cells[row][column].point;
      if (point == nullptr || !point->can_win()) continue;
      const double score = point->score.value().value;
      range.worst = std::min(range.worst, score);
      const bool is_settled =
          range.best_row >= 0 && grid.cells[range.best_row][range.best_column].point == recommended;
      if (point == recommended || (score > range.best && !is_settled))
        range = {range.worst, score, row, column};
    }
  }
  return range;
}

std::string cell_svg(const Points& points, const LayoutGrid& grid, const HeatRange& range, const Frame& frame,
                     int row, int column) {
  const LayoutCell& cell = grid.cells[row][column];
  const double x = frame.left(column);
  const double y = frame.top(row);
  const auto box = [&](const std::string& paint, const std::string& tip) {
    return fmt::format(
        "<rect x={} y={} width={} height={} rx=2 {}><title>prefill {}, autoregressive {}: {}</title></rect>",
        x, y, kCellWidth - 1, kCellHeight - 1, paint, order_digits(grid.orders[row]),
        order_digits(grid.orders[column]), escaped(tip));
  };
  const auto text = [&](std::string_view style, const std::string& content) {
    return fmt::format(R"(<text class="cell {}" x={} y={}>{}</text>)", style, x + 13, y + 13.5, content);
  };
  if (cell.point == nullptr) {
    if (!cell.predicted) return box("class=blank", "not tried");
    return box("class=blank", "predicted " + points.score_text(*cell.predicted)) +
           fmt::format(R"(<circle cx={} cy={} r=5 fill="{}" pointer-events="none"/>)", x + 13, y + 9.5,
                       heat_colour(range.share(*cell.predicted)));
  }
  if (!cell.point->can_win()) return box("class=blank", status_name(cell.point->status)) + text("", "×");
  const double score = cell.point->score.value().value;
  const double share = range.share(score);
  return box(fmt::format(R"(fill="{}")", heat_colour(share)), points.score_text(score)) +
         text(share < 0.45 ? "on-dark" : "on-light", fmt::format("{:.0f}", 100 * score / range.best));
}

std::string axes_svg(const LayoutGrid& grid, const HeatRange& range, const Frame& frame) {
  std::string svg = fmt::format(
      R"svg(<text class=title x={} y=14 text-anchor=middle>Autoregressive cache</text>)svg"
      R"svg(<text class=title transform="translate(14 {}) rotate(-90)" text-anchor=middle>Prefill cache</text>)svg",
      frame.middle(), (kGridTop + frame.top(kOrders)) / 2);
  for (const int place : frame.rows.places) {
    const AxisOrder& order = grid.orders[place];
    svg += fmt::format(R"(<text class="{}" x={} y={} text-anchor=end>{} {}</text>)",
                       place == range.best_row ? "lead" : "", kGridLeft - 7, frame.top(place) + 14,
                       order_names(order), order_digits(order));
  }
  for (const int place : frame.columns.places) {
    const AxisOrder& order = grid.orders[place];
    svg += fmt::format(R"svg(<text class="{}" transform="translate({} {}) rotate(-48)">{} {}</text>)svg",
                       place == range.best_column ? "lead" : "", frame.left(place) + 14, kGridTop - 5,
                       order_digits(order), order_names(order));
  }
  return svg;
}

std::string legend_svg(const Points& points, const HeatRange& range, const Frame& frame) {
  constexpr int kSteps = 30;
  constexpr double kStepWidth = 5;
  const double left = frame.middle() - kSteps * kStepWidth / 2;
  const double top = frame.top(kOrders) + 8;
  std::string svg;
  for (int step = 0; step < kSteps; ++step) {
    svg += fmt::format(R"(<rect x={} y={} width={} height=10 fill="{}"/>)", left + step * kStepWidth, top,
                       kStepWidth + 0.5, heat_colour(step / (kSteps - 1.0)));
  }
  return svg +
         fmt::format("<text x={0} y={1} text-anchor=end>worst, {2}</text><text x={3} y={1}>best, {4}</text>",
                     left - 8, top + 9, points.score_text(range.worst), left + kSteps * kStepWidth + 8,
                     points.score_text(range.best));
}

std::string heat_caption(const Points& points, const LayoutGrid& grid) {
  std::string html = fmt::format(
      "{} of 576 pairs, each as a percentage of the {} of the one in the ring. Axes are named from outermost "
      "to innermost, and orders that were never tried are left out.",
      grid.tried, points.is_estimate() ? "estimated merit" : "speed");
  const auto any_cell = [&](const auto& holds) {
    return std::ranges::any_of(grid.cells, [&](const auto& row) { return std::ranges::any_of(row, holds); });
  };
  if (any_cell([](const LayoutCell& cell) { return cell.point == nullptr && cell.predicted; })) {
    html += " A dot was not tried: its colour is predicted by adding up the two caches' costs.";
  }
  if (any_cell([](const LayoutCell& cell) { return cell.point != nullptr && !cell.point->can_win(); })) {
    html += " A cross cannot win.";
  }
  if (!points.tuning.empty()) html += " The tuner's trials are rough: most rest on three pairs of calls.";
  if (grid.misfit) {
    html += fmt::format(" A cost for each cache, added up, explains half of the pairs to within {:.1f}%.",
                        100 * *grid.misfit);
  }
  std::vector<std::string> settings;
  for (const auto& [key, value] : grid.other_settings) settings.push_back(fmt::format("{}={}", key, value));
  if (!settings.empty()) html += " All have " + code(join(settings, " ")) + ".";
  return caption(html);
}

}  // namespace

std::string heat_map_section(const Points& points) {
  const LayoutGrid grid = layout_grid(points);
  const HeatRange range = range_of(grid, points.best());
  const std::string remedy = "run " + code("tune") + ", or " + code("sweep") + " with " +
                             code("sweep.prefill_cache_axis_order=all sweep.ar_cache_axis_order=all") + ".";
  if (grid.tried < 2 || range.best_row < 0) return "";
  const Frame frame = frame_of(grid);
  std::string svg = axes_svg(grid, range, frame) + legend_svg(points, range, frame);
  for (const int row : frame.rows.places) {
    for (const int column : frame.columns.places)
      svg += cell_svg(points, grid, range, frame, row, column) + '\n';
  }
  svg += fmt::format(R"(<rect class=ring x={} y={} width={} height={} rx="4"/>)",
                     frame.left(range.best_column) - 1.5, frame.top(range.best_row) - 1.5, kCellWidth + 2,
                     kCellHeight + 2);
  const double width = std::max(frame.left(kOrders) + 110, frame.middle() + 170);
  std::string html = fmt::format(
      R"(<div class=scroll><svg class=heat style="min-width:{3:.0f}px;max-width:{0}px" viewBox="0 0 {0} {1}" role=img aria-label="A map of the pairs of cache orders">{2}</svg></div>)",
      width, frame.top(kOrders) + 26, svg, 0.78 * width);
  html += heat_caption(points, grid);
  if (grid.tried <= kOrders && points.tuning.empty()) html += caption("To fill the map, " + remedy);
  return section("layouts", "Cache layouts", html);
}

}  // namespace stridewise::report
