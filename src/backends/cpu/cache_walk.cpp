#include "backends/cpu/cache_walk.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"

namespace stridewise::cpu {
namespace {

int depth_of(const AxisOrder& order, Axis axis) {
  return static_cast<int>(std::ranges::find(order, axis) - order.begin());
}

bool is_innermost_pair_axis(const AxisOrder& order, Axis axis) {
  return depth_of(order, axis) > std::max(depth_of(order, kSequenceAxis), depth_of(order, kDimAxis));
}

// A batch past 2^30 is only ever sized, never run.
int pair_count(int64_t slots, int64_t heads) {
  return static_cast<int>(std::min<int64_t>(slots * heads, 1 << 30));
}

PlaneWalk plane_walk(const AxisOrder& order, int slots, int heads) {
  return {depth_of(order, kDimAxis) > depth_of(order, kSequenceAxis),
          pair_count(is_innermost_pair_axis(order, kBatchAxis) ? slots : 1,
                     is_innermost_pair_axis(order, kHeadAxis) ? heads : 1)};
}

bool has_heads_inside(const AxisOrder& order) {
  return depth_of(order, kHeadAxis) > depth_of(order, kBatchAxis);
}

std::string lanes_text(const AxisOrder& order, int slots, int heads) {
  std::string text = plane_walk(order, slots, heads).dims_inside ? "dim" : "seq";
  for (const int axis : axes_that_matter(order, slots, heads)) {
    if (axis == kBatchAxis && is_innermost_pair_axis(order, kBatchAxis)) text += "*batch";
    if (axis == kHeadAxis && is_innermost_pair_axis(order, kHeadAxis)) text += "*head";
  }
  return text;
}

}  // namespace

CacheWalk plan_walk(int kv_heads, const CacheShape& shape, AttentionChoice attention, int vector_lanes) {
  const auto& [key_order, value_order] = shape.orders;
  CacheWalk walk = {.keys = plane_walk(key_order, shape.slots, kv_heads),
                    .values = plane_walk(value_order, shape.slots, kv_heads),
                    .heads_inside = has_heads_inside(key_order)};
  // Pairs that are neighbours among the keys and not among the values are taken one at a time.
  if (walk.keys.period == walk.values.period && walk.heads_inside == has_heads_inside(value_order))
    walk.period = walk.keys.period;
  walk.periods = pair_count(shape.slots, kv_heads) / walk.period;
  walk.bundles = ceil_div(walk.period, vector_lanes);
  walk.lanes = ceil_div(walk.period, walk.bundles);
  // A span and the next, which is fetched meanwhile, should fit L2. Runs along the sequence need some length.
  const int flash_span =
      std::max(kShortestSpan, (walk.keys.dims_inside && walk.values.dims_inside ? 256 : 1024) / walk.period);
  walk.span =
      attention == AttentionChoice::dot_product ? shape.positions : std::min(flash_span, shape.positions);
  walk.spans = static_cast<int>(ceil_div<int64_t>(shape.positions, walk.span));
  return walk;
}

bool has_lanes_of_slots(const CacheOrders& orders) {
  return is_innermost_pair_axis(orders.keys, kBatchAxis) || is_innermost_pair_axis(orders.values, kBatchAxis);
}

std::string walk_text(const CacheWalk& walk, const CacheShape& shape, int kv_heads) {
  const std::string keys = lanes_text(shape.orders.keys, shape.slots, kv_heads);
  const std::string values = lanes_text(shape.orders.values, shape.slots, kv_heads);
  const std::string text = keys == values ? keys : fmt::format("{} for keys and {} for values", keys, values);
  return text + (walk.period < std::max(walk.keys.period, walk.values.period) ? ", one head at a time" : "");
}

}  // namespace stridewise::cpu
