#include "backends/cpu/cache_walk.h"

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

}  // namespace

CacheWalk plan_walk(const Architecture& architecture, const CacheShape& shape, AttentionChoice attention,
                    int vector_lanes) {
  const AxisOrder& order = shape.order;
  const bool slots_in_period = is_innermost_pair_axis(order, kBatchAxis);
  const bool heads_in_period = is_innermost_pair_axis(order, kHeadAxis);
  const auto pairs = [&](bool slots, bool heads) {  // a batch this large is only ever sized, never run
    return static_cast<int>(
        std::min<int64_t>(int64_t{slots ? shape.slots : 1} * (heads ? architecture.kv_heads : 1), 1 << 30));
  };
  CacheWalk walk;
  walk.dims_inside = depth_of(order, kDimAxis) > depth_of(order, kSequenceAxis);
  walk.heads_inside = depth_of(order, kHeadAxis) > depth_of(order, kBatchAxis);
  walk.period = pairs(slots_in_period, heads_in_period);
  walk.periods = pairs(!slots_in_period, !heads_in_period);
  walk.bundles = ceil_div(walk.period, vector_lanes);
  walk.lanes = ceil_div(walk.period, walk.bundles);
  // A span and the next, which is fetched meanwhile, should fit L2. Runs along the sequence need some length.
  const int flash_span = std::max(128, (walk.dims_inside ? 256 : 1024) / walk.period);
  walk.span =
      attention == AttentionChoice::dot_product ? shape.positions : std::min(flash_span, shape.positions);
  walk.spans = static_cast<int>(ceil_div<int64_t>(shape.positions, walk.span));
  return walk;
}

std::string walk_text(const CacheWalk& walk, const CacheShape& shape, int kv_heads) {
  std::string text = walk.dims_inside ? "dim" : "seq";
  for (const int axis : shape.order) {
    if (axis == kBatchAxis && shape.slots > 1 && is_innermost_pair_axis(shape.order, kBatchAxis))
      text += "*batch";
    if (axis == kHeadAxis && kv_heads > 1 && is_innermost_pair_axis(shape.order, kHeadAxis)) text += "*head";
  }
  return text;
}

}  // namespace stridewise::cpu
