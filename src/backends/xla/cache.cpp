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

size_t Cache::arrays_per_layer() const {
  return (is_quantized(settings_.key_type) ? 2 : 1) + (is_quantized(settings_.value_type) ? 2 : 1);
}

const AxisOrder& Cache::order_of(size_t array) const {
  return array % arrays_per_layer() < (is_quantized(settings_.key_type) ? 2 : 1) ? orders_.keys
                                                                                 : orders_.values;
}

void Cache::place(const Values& parts, Axis axis, const Value& start) {
  for (size_t i = 0; i < arrays.size(); ++i)
    arrays[i] = dynamic_update(arrays[i], parts[i], {{stored_axis(order_of(i), axis), start}});
}

void Cache::write(const Layer& layer, const Value& keys, const Value& values, const Value& column) {
  size_t next = arrays_per_layer() * layer.number;
  const auto store = [&](const Value& logical) {
    const AxisOrder& order = order_of(next);
    Value& array = arrays.at(next++);
    Value update = transpose(to_storage(logical, array.type()), {order.begin(), order.end()});
    std::vector<Offset> offsets = {{stored_axis(order, kSequenceAxis), column}};
    if (layer.counter) {
      update = unsqueeze(update, 0);
      offsets.push_back({0, *layer.counter});
    }
    array = dynamic_update(array, update, offsets);
  };
  const std::vector<int> shared = settings_.scale_axis == CacheScaleAxis::dkv
                                      ? std::vector<int>{kDimAxis}
                                      : std::vector<int>{kHeadAxis, kDimAxis};
  for (const auto& [x, type] : {std::pair{keys, settings_.key_type}, {values, settings_.value_type}}) {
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
  size_t next = arrays_per_layer() * layer.number;
  const auto load = [&] {
    const AxisOrder& order = order_of(next);
    Dims to_logical(order.size());
    for (int stored = 0; stored < std::ssize(order); ++stored) to_logical[order.at(stored)] = stored;
    return from_storage(transpose(
        columns.of(layer.part_of(arrays.at(next++)), stored_axis(order, kSequenceAxis)), to_logical));
  };
  const auto plane = [&](CacheType type) {
    return is_quantized(type) ? Plane{load(), load(), code_range(bits_of(array_type(type)))} : Plane{load()};
  };
  return {plane(settings_.key_type), plane(settings_.value_type)};
}

}  // namespace stridewise::xla
