// A cache as a program sees it: written and read by logical axes, whatever its order and type.
#pragma once

#include <optional>

#include "backends/xla/arrays.h"
#include "backends/xla/layer.h"
#include "backends/xla/programs.h"

namespace stridewise::xla {

/// Keys or values, [slots, positions, heads, dim]. With scales, which have 1 for the axes that share one, an
/// element stands for `data * scales / range`.
struct Plane {
  Value data;
  std::optional<Value> scales;
  float range = 1;
};

struct KeysAndValues {
  Plane keys;
  Plane values;
};

/// A run of positions. With no `first`, all of them.
struct Columns {
  std::optional<Value> first;
  int64_t count = 0;

  Value of(const Value& x, int axis) const { return first ? dynamic_slice(x, axis, *first, count) : x; }
};

/// The codes of `x`, in f32, given the magnitude that the largest code stands for.
Value cache_codes(const Value& x, const Value& largest, Type type);

class Cache {
 public:
  /// `initial` is as `cache_arrays` lists them.
  Cache(const ProgramSpec& spec, const CacheOrders& orders, Values initial);

  /// Stores keys and values, [slots, tokens, heads, dim], from position `column` on.
  void write(const Layer& layer, const Value& keys, const Value& values, const Value& column);
  KeysAndValues read(const Layer& layer, const Columns& columns) const;
  /// Puts in all arrays of a smaller cache with the same orders, from `start` on along a logical axis.
  void place(const Values& parts, Axis axis, const Value& start);

  const CacheOrders& orders() const { return orders_; }

  Values arrays;

 private:
  const ProgramSpec& spec_;
  CacheOrders orders_;
  std::vector<size_t> first_arrays_;  ///< by layer
  std::vector<AxisOrder> array_orders_;
};

/// Where a logical axis lies in an array of a cache, counted from the end, so that stacking does not move it.
int stored_axis(const AxisOrder& order, Axis axis);

}  // namespace stridewise::xla
