#include "backends/cpu/kv_cache.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/strided_copy.h"
#include "base/numbers.h"

namespace stridewise::cpu {
namespace {

int64_t plane_elements(const CachePlane& plane, const CacheShape& shape) {
  return saturating_product({shape.slots, shape.positions, plane.heads, plane.stored_dims()});
}

int64_t plane_scales(const CachePlane& plane, const CacheShape& shape, bool by_head) {
  return is_quantized(plane.type)
             ? saturating_product({shape.slots, shape.positions, by_head ? plane.heads : 1})
             : 0;
}

CachePlane empty_plane(const Architecture& architecture, CacheType type) {
  return {.type = type, .heads = architecture.kv_heads, .head_dim = architecture.head_dim};
}

CachePlane take_plane(Arena& arena, CachePlane plane, const CacheShape& shape, const AxisOrder& order,
                      bool scale_by_head) {
  // Attention loads whole vectors, so the last may reach past the elements.
  plane.data = arena.take<uint8_t>({plane_elements(plane, shape) + kMostLanes, element_bytes(plane.type)});
  if (is_quantized(plane.type))
    plane.scales = arena.take<uint16_t>({plane_scales(plane, shape, scale_by_head)});
  if (plane.data == nullptr) return plane;  // only counting, perhaps sizes that no stride could hold
  plane.strides = strides_of(order, {shape.slots, shape.positions, plane.heads, plane.stored_dims()});
  plane.scale_strides = strides_of(order, {shape.slots, shape.positions, scale_by_head ? plane.heads : 1, 1});
  if (!scale_by_head) plane.scale_strides[kHeadAxis] = 0;
  return plane;
}

}  // namespace

KvCache take_cache(Arena& arena, const Architecture& architecture, const EngineSettings& settings,
                   const CacheShape& shape) {
  KvCache cache = {.shape = shape};
  const bool by_head = settings.scale_axis == CacheScaleAxis::dkv;
  for (int layer = 0; layer < architecture.layers; ++layer) {
    cache.keys.push_back(
        take_plane(arena, empty_plane(architecture, settings.key_type), shape, shape.orders.keys, by_head));
    cache.values.push_back(take_plane(arena, empty_plane(architecture, settings.value_type), shape,
                                      shape.orders.values, by_head));
  }
  return cache;
}

int64_t cache_bytes(const Architecture& architecture, const EngineSettings& settings,
                    const CacheShape& shape) {
  int64_t layer_bytes = 0;
  for (const CacheType type : {settings.key_type, settings.value_type}) {
    const CachePlane plane = empty_plane(architecture, type);
    layer_bytes += plane_elements(plane, shape) * element_bytes(type) +
                   2 * plane_scales(plane, shape, settings.scale_axis == CacheScaleAxis::dkv);
  }
  return saturating_product({layer_bytes, architecture.layers});
}

void copy_slot(const CachePlane& from, int from_slot, const CachePlane& to, int to_slot, int positions) {
  const int bytes = element_bytes(to.type);
  const int dims = to.stored_dims();
  // Writes run along the destination's inner axis. Tiles keep the source in L1 while that transposes it.
  constexpr int kTile = 64;
  for (int first = 0; first < positions; first += kTile) {
    const int count = std::min(kTile, positions - first);
    for (int head = 0; head < to.heads; ++head) {
      const uint8_t* source = from.at(from_slot, first, head);
      uint8_t* target = to.at(to_slot, first, head);
      const bool dims_inside = to.strides[kDimAxis] <= to.strides[kSequenceAxis];
      const Axis inner = dims_inside ? kDimAxis : kSequenceAxis;
      const Axis outer = dims_inside ? kSequenceAxis : kDimAxis;
      for (int64_t i = 0; i < (dims_inside ? count : dims); ++i) {
        copy_elements(bytes, dims_inside ? dims : count,
                      {source + i * from.strides[outer] * bytes, from.strides[inner]},
                      {target + i * to.strides[outer] * bytes, to.strides[inner]});
      }
      for (int s = first; is_quantized(to.type) && s < first + count; ++s) {
        *to.scale_at(to_slot, s, head) = *from.scale_at(from_slot, s, head);
      }
    }
  }
}

void copy_plane(const CachePlane& from, const CachePlane& to, const CacheShape& shape) {
  std::memcpy(to.data, from.data, plane_elements(from, shape) * element_bytes(from.type));
  std::copy_n(from.scales, plane_scales(from, shape, from.scale_strides[kHeadAxis] != 0), to.scales);
}

}  // namespace stridewise::cpu
