// A cache as a program sees it: written and read by logical axes, whatever its order and type.
#pragma once

#include <map>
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

/// Where a logical axis lies in an array of a cache, counted from the end, so that stacking does not move it.
int stored_axis(const AxisOrder& order, Axis axis);

class Cache {
 public:
  /// `initial` is as `cache_arrays` lists them.
  Cache(const ProgramSpec& spec, const CacheOrders& orders, Values initial);

  /// Stores keys and values, [slots, tokens, heads, dim], from position `column` on.
  void write(const Layer& layer, const Value& keys, const Value& values, const Value& column);
  KeysAndValues read(const Layer& layer, const Columns& columns) const;
  /// Puts in all arrays of a cache of one slot, which has the same orders and may be shorter.
  void place_slot(const Values& parts, const Value& slot);
  /// Likewise for a cache of one column, which goes where `columns` says for each array's length.
  void place_column(const Values& parts, const std::map<int64_t, Value>& columns);

  int64_t length(const Layer& layer) const { return array_length(first_array(layer)); }
  const CacheOrders& orders() const { return orders_; }

  Values arrays;

 private:
  size_t first_array(const Layer& layer) const {
    return first_arrays_[spec_.architecture.cache_layer(layer.number)];
  }
  int64_t array_length(size_t i) const {
    return arrays.at(i).dim(stored_axis(array_orders_[i], kSequenceAxis));
  }

  const ProgramSpec& spec_;
  CacheOrders orders_;
  std::vector<size_t> first_arrays_;  ///< by the first layer of a stack
  std::vector<AxisOrder> array_orders_;
};

}  // namespace stridewise::xla
