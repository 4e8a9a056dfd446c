#include "xla/pjrt/shards.h"

#include <cstring>

namespace stridewise::xla {
namespace {

size_t host_element_bytes(Type type) { return (bits_of(type) + 7) / 8; }

// Calls `visit(offset in the whole, offset in the shard, bytes)` for each stretch that is unbroken in both.
template <typename Visit>
void for_each_stretch(const Shape& whole, const Shape& shard, const Dims& origin, Visit visit) {
  Dims strides(whole.rank());
  int64_t stride = host_element_bytes(whole.type);
  int64_t start = 0;
  for (int axis = whole.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    start += origin[axis] * stride;
    stride *= whole.dims[axis];
  }

  // A stretch covers the last axis that is cut and all those after it.
  int cut = whole.rank() - 1;
  while (cut >= 0 && shard.dims[cut] == whole.dims[cut]) --cut;
  const int64_t total = host_bytes(shard);
  const int64_t bytes = cut < 0 ? total : shard.dims[cut] * strides[cut];
  for (int64_t done = 0; done < total; done += bytes) {
    int64_t offset = start;
    int64_t index = done / bytes;
    for (int axis = cut - 1; axis >= 0; --axis) {
      offset += index % shard.dims[axis] * strides[axis];
      index /= shard.dims[axis];
    }
    visit(offset, done, bytes);
  }
}

}  // namespace

size_t host_bytes(const Shape& shape) { return shape.elements() * host_element_bytes(shape.type); }

void cut_shard(const Shape& whole, const Shape& shard, const Dims& origin, const std::byte* from_whole,
               std::byte* to_shard) {
  for_each_stretch(whole, shard, origin, [&](int64_t in_whole, int64_t in_shard, int64_t bytes) {
    std::memcpy(to_shard + in_shard, from_whole + in_whole, bytes);
  });
}

void place_shard(const Shape& whole, const Shape& shard, const Dims& origin, const std::byte* from_shard,
                 std::byte* to_whole) {
  for_each_stretch(whole, shard, origin, [&](int64_t in_whole, int64_t in_shard, int64_t bytes) {
    std::memcpy(to_whole + in_whole, from_shard + in_shard, bytes);
  });
}

}  // namespace stridewise::xla
