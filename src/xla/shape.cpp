#include "xla/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace stridewise::xla {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

// In the order of Type.
constexpr std::array<TypeFacts, 12> kTypeFacts = {{{"pred", 8},
                                                   {"s4", 4},
                                                   {"s8", 8},
                                                   {"s32", 32},
                                                   {"s64", 64},
                                                   {"u8", 8},
                                                   {"u16", 16},
                                                   {"u32", 32},
                                                   {"u64", 64},
                                                   {"f16", 16},
                                                   {"bf16", 16},
                                                   {"f32", 32}}};

int64_t product_of(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies{});
}

// Which of an axis's parts a device holds.
int64_t part_on_device(const Sharding& sharding, int axis, int device) {
  if (axis >= std::ssize(sharding.splits)) return 0;
  int64_t part = 0;
  for (const int mesh_axis : sharding.splits[axis]) {
    const int64_t stride = product_of({sharding.mesh.begin() + mesh_axis + 1, sharding.mesh.end()});
    part = part * sharding.mesh[mesh_axis] + device / stride % sharding.mesh[mesh_axis];
  }
  return part;
}

}  // namespace

int bits_of(Type type) { return kTypeFacts.at(static_cast<size_t>(type)).bits; }

std::string_view type_name(Type type) { return kTypeFacts.at(static_cast<size_t>(type)).name; }

int64_t Shape::elements() const { return product_of(dims); }

std::string shape_text(const Shape& shape) {
  return fmt::format("{}[{}]", type_name(shape.type), fmt::join(shape.dims, ","));
}

int64_t Sharding::parts(int axis) const {
  if (axis >= std::ssize(splits)) return 1;
  int64_t count = 1;
  for (const int mesh_axis : splits[axis]) count *= mesh.at(mesh_axis);
  return count;
}

Shape shard_shape(const Shape& shape, const Sharding& sharding) {
  Shape shard = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape.dims[axis] % sharding.parts(axis) != 0) {
      throw std::logic_error(
          fmt::format("axis {} of {} has no {} equal parts", axis, shape_text(shape), sharding.parts(axis)));
    }
    shard.dims[axis] /= sharding.parts(axis);
  }
  return shard;
}

Dims shard_origin(const Shape& shape, const Sharding& sharding, int device) {
  Dims origin = shard_shape(shape, sharding).dims;
  for (int axis = 0; axis < shape.rank(); ++axis) origin[axis] *= part_on_device(sharding, axis, device);
  return origin;
}

std::string sharding_text(const Shape& shape, const Sharding& sharding) {
  Dims tiles;
  for (int axis = 0; axis < shape.rank(); ++axis) tiles.push_back(sharding.parts(axis));
  if (product_of(tiles) == 1) return "{replicated}";

  // Devices are listed tile by tile, and those that hold the same tile follow each other.
  std::vector<int> devices(product_of(sharding.mesh));
  std::iota(devices.begin(), devices.end(), 0);
  std::ranges::stable_sort(devices, {}, [&](int device) {
    int64_t tile = 0;
    for (int axis = 0; axis < shape.rank(); ++axis)
      tile = tile * tiles[axis] + part_on_device(sharding, axis, device);
    return tile;
  });
  const int64_t copies = std::ssize(devices) / product_of(tiles);
  if (copies > 1) tiles.push_back(copies);
  return fmt::format("{{devices=[{}]{}{}}}", fmt::join(tiles, ","), fmt::join(devices, ","),
                     copies > 1 ? " last_tile_dim_replicate" : "");
}

}  // namespace stridewise::xla
