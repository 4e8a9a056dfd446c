#include "backends/xla/cache.h"

#include <algorithm>

#include "backends/xla/storage.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {

int stored_axis(const AxisOrder& order, Axis axis) {
  return static_cast<int>(std::ranges::find(order, axis) - order.end());
}

Value cache_codes(const Value& x, const Value& largest, Type type) {
  const float range = code_range(bits_of(type));
  const Value codes = round_to_even(x * where(largest > 0, range / largest, 0));
  return minimum(maximum(codes, -range - 0.5), range - 0.5);
}

Cache::Cache(const ProgramSpec& spec, const CacheOrders& orders, Values initial)
    : arrays(std::move(initial)), spec_(spec), orders_(orders), first_arrays_(spec.architecture.depth()) {
  for (const LayerStack& stack : layer_stacks(spec)) {
    const LayerSpec& layer = spec.architecture.layers[stack.first];
    first_arrays_[stack.first] = array_orders_.size();
    if (layer.cache_planes() > 0)
      array_orders_.insert(array_orders_.end(), is_quantized(spec.engine.key_type) ? 2 : 1, orders.keys);
    if (layer.cache_planes() > 1)
      array_orders_.insert(array_orders_.end(), is_quantized(spec.engine.value_type) ? 2 : 1, orders.values);
  }
}

void Cache::place_slot(const Values& parts, const Value& slot) {
  for (size_t i = 0; i < arrays.size(); ++i)
    arrays[i] = dynamic_update(arrays[i], parts[i], {{stored_axis(array_orders_[i], kBatchAxis), slot}});
}

void Cache::place_column(const Values& parts, const std::map<int64_t, Value>& columns) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = dynamic_update(arrays[i], parts[i],
                               {{stored_axis(array_orders_[i], kSequenceAxis), columns.at(array_length(i))}});
  }
}

void Cache::write(const Layer& layer, const Value& keys, const Value& values, const Value& column) {
  size_t next = first_array(layer);
  const auto store = [&](const Value& logical) {
    const AxisOrder& order = array_orders_[next];
    Value& array = arrays.at(next++);
    Value update = transpose(to_storage(logical, array.type()), {order.begin(), order.end()});
    std::vector<Offset> offsets = {{stored_axis(order, kSequenceAxis), column}};
    if (layer.counter) {
      update = unsqueeze(update, 0);
      offsets.push_back({0, *layer.counter});
    }
    array = dynamic_update(array, update, offsets);
  };
  const std::vector<int> shared = spec_.engine.scale_axis == CacheScaleAxis::dkv
                                      ? std::vector<int>{kDimAxis}
                                      : std::vector<int>{kHeadAxis, kDimAxis};
  for (int plane = 0; plane < spec_.architecture.layers[layer.number].cache_planes(); ++plane) {
    const Value& x = plane == 0 ? keys : values;
    const CacheType type = plane == 0 ? spec_.engine.key_type : spec_.engine.value_type;
    if (!is_quantized(type)) {
      store(x);
      continue;
    }
    const Value wide = convert(x, Type::f32);
    const Value largest = convert(reduce_max(abs(wide), shared), kScaleType);
    store(cache_codes(wide, convert(largest, Type::f32), array_type(type)));
    store(largest);
  }
}

KeysAndValues Cache::read(const Layer& layer, const Columns& columns) const {
  size_t next = first_array(layer);
  const auto load = [&] {
    const AxisOrder& order = array_orders_[next];
    Dims to_logical(order.size());
    for (int stored = 0; stored < std::ssize(order); ++stored) to_logical[order.at(stored)] = stored;
    return from_storage(transpose(
        columns.of(layer.part_of(arrays.at(next++)), stored_axis(order, kSequenceAxis)), to_logical));
  };
  const auto plane = [&](CacheType type) {
    return is_quantized(type) ? Plane{load(), load(), code_range(bits_of(array_type(type)))} : Plane{load()};
  };
  const Plane keys = plane(spec_.engine.key_type);
  return {keys, spec_.architecture.layers[layer.number].cache_planes() == 1 ? keys
                                                                            : plane(spec_.engine.value_type)};
}

}  // namespace stridewise::xla
