#include "lab/report/layout_grid.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lab/measure/points.h"

namespace stridewise::report {
namespace {

struct CellCost {
  int prefill = 0;
  int autoregressive = 0;
  double cost = 0;  ///< one over the score, so in proportion to time
};

using Parts = std::array<std::optional<double>, kOrders>;

std::vector<AxisOrder> orders_by_innermost_axis() {
  constexpr std::array kPlaceOfAxis = {3, 1, 2, 0};  // dim, seq, head, batch
  std::vector<AxisOrder> orders = all_axis_orders();
  std::ranges::stable_sort(orders, {}, [&](const AxisOrder& order) {
    return std::pair(kPlaceOfAxis.at(order[3]), kPlaceOfAxis.at(order[2]));
  });
  return orders;
}

std::vector<CellCost> costs_of(const LayoutGrid& grid) {
  std::vector<CellCost> costs;
  for (int row = 0; row < kOrders; ++row) {
    for (int column = 0; column < kOrders; ++column) {
      const Point* point = grid.cells[row][column].point;
      if (point != nullptr && point->can_win())
        costs.push_back({row, column, 1 / point->score.value().value});
    }
  }
  return costs;
}

// Each part of one cache becomes the mean of what the other cache's known parts leave of the costs.
Parts refitted(const std::vector<CellCost>& costs, int CellCost::*own, int CellCost::*other,
               const Parts& known) {
  std::array<std::vector<double>, kOrders> remainders;
  for (const CellCost& cell : costs) {
    if (const std::optional<double> part = known[cell.*other])
      remainders[cell.*own].push_back(cell.cost - *part);
  }
  Parts parts;
  for (int order = 0; order < kOrders; ++order) {
    if (!remainders[order].empty()) parts[order] = mean_of(remainders[order]);
  }
  return parts;
}

// Least squares by alternation. It spreads from the best cell, and so reaches only the orders linked to that.
void add_predictions(LayoutGrid& grid) {
  constexpr int kPasses = 200;
  const std::vector<CellCost> costs = costs_of(grid);
  if (costs.empty()) return;
  Parts prefill;
  Parts autoregressive;
  prefill[std::ranges::min(costs, {}, &CellCost::cost).prefill] = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    autoregressive = refitted(costs, &CellCost::autoregressive, &CellCost::prefill, prefill);
    prefill = refitted(costs, &CellCost::prefill, &CellCost::autoregressive, autoregressive);
  }
  for (int row = 0; row < kOrders; ++row) {
    for (int column = 0; column < kOrders; ++column) {
      const double cost = prefill[row].value_or(NAN) + autoregressive[column].value_or(NAN);
      if (cost > 0) grid.cells[row][column].predicted = 1 / cost;
    }
  }
  if (costs.size() < kOrders * kOrders / 2) return;
  std::vector<double> distances;
  for (const CellCost& cell : costs) {
    const std::optional<double> predicted = grid.cells[cell.prefill][cell.autoregressive].predicted;
    if (predicted) distances.push_back(std::abs(*predicted * cell.cost - 1));
  }
  grid.misfit = median_interval(distances).value;
}

}  // namespace

LayoutGrid layout_grid(const Points& points) {
  std::map<Overrides, std::vector<const Point*>> groups;
  for (const Point& point : points.ranked) {
    if (!point.row->order(kPrefillOrderKey) || !point.row->order(kArOrderKey)) continue;
    groups[without_orders(points.settings_of(point))].push_back(&point);
  }
  LayoutGrid grid{.orders = orders_by_innermost_axis()};
  const auto largest = std::ranges::max_element(groups, {}, [&](const auto& group) {
    return std::pair(group.second.size(), points.ranked.data() - group.second.front());
  });
  if (largest == groups.end()) return grid;
  grid.other_settings = largest->first;
  for (const Point* point : largest->second) {
    const auto place = [&](const char* key) {
      return std::ranges::find(grid.orders, point->row->order(key)) - grid.orders.begin();
    };
    LayoutCell& cell = grid.cells[place(kPrefillOrderKey)][place(kArOrderKey)];
    if (cell.point != nullptr) continue;
    cell.point = point;
    ++grid.tried;
  }
  add_predictions(grid);
  return grid;
}

}  // namespace stridewise::report
