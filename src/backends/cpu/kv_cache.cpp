#include "backends/cpu/kv_cache.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/strided_copy.h"
#include "base/numbers.h"
#include "engine/cache_sizes.h"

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

void copy_positions(const CachePlane& from, int from_slot, const CachePlane& to, int to_slot, int positions) {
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

CacheShape shape_in_layer(const LayerSpec& layer, CacheShape shape) {
  if (layer.cache_planes() == 1) shape.orders.values = shape.orders.keys;
  return shape;
}

LayerCache take_planes(Arena& arena, const LayerSpec& layer, const EngineSettings& settings,
                       const CacheShape& shape, int ring, int vector_lanes) {
  const AttentionSpec& spec = layer.attention;
  const auto take = [&](CacheType type, const AxisOrder& order) {
    return take_plane(arena, {.type = type, .heads = spec.kv_heads, .head_dim = spec.head_dim}, shape, order,
                      settings.scale_axis == CacheScaleAxis::dkv);
  };
  const CachePlane keys = take(settings.key_type, shape.orders.keys);
  return {shape, ring,
          plan_walk(spec.kv_heads, {shape.slots, ring, shape.orders}, settings.attention, vector_lanes), keys,
          layer.cache_planes() == 1 ? keys : take(settings.value_type, shape.orders.values)};
}

}  // namespace

void KvCache::store(const Runtime& runtime, int slot, int position, const TokenHeads& heads) const {
  const LayerCache& layer = layers[runtime.layer];
  position %= layer.shape.positions;
  runtime.kernels.store_in_cache(layer.keys, slot, position, heads.keys);
  if (layer.values.data != layer.keys.data)
    runtime.kernels.store_in_cache(layer.values, slot, position, heads.values);
}

void KvCache::load(const Runtime& runtime, int slot, int position, const TokenHeads& heads) const {
  const LayerCache& layer = layers[runtime.layer];
  position %= layer.shape.positions;
  runtime.kernels.load_from_cache(layer.keys, slot, position, heads.keys);
  runtime.kernels.load_from_cache(layer.values, slot, position, heads.values);
}

KvCache take_cache(Arena& arena, const Architecture& architecture, const EngineSettings& settings,
                   const CacheShape& shape, CacheUse use, int vector_lanes) {
  const bool is_paged = use == CacheUse::pages || use == CacheUse::pages_within_reach;
  KvCache cache = {std::vector<LayerCache>(architecture.depth())};
  for (int index = 0; index < architecture.depth(); ++index) {
    const LayerSpec& layer = architecture.layers[index];
    if (is_paged && (layer.reach() > 0) != (use == CacheUse::pages_within_reach)) continue;
    LayerCache& held = cache.layers[index];
    if (layer.owns_cache()) {
      CacheShape own = shape_in_layer(layer, shape);
      const int ring = is_paged ? shape.positions : static_cast<int>(tokens_seen(layer, shape.positions));
      if (use != CacheUse::slots_with_drafts) own.positions = ring;
      held = take_planes(arena, layer, settings, own, ring, vector_lanes);
    } else if (!layer.is_recurrent()) {
      held = cache.layers[layer.attention.cache_owner];
    } else if (is_paged || use == CacheUse::slots) {
      const int64_t floats = state_floats(architecture, layer);
      held = {.shape = shape, .states = {arena.take<float>({shape.slots, floats}), floats}};
    }
  }
  return cache;
}

int64_t state_floats(const Architecture& architecture, const LayerSpec& layer) {
  const DeltaSpec& delta = layer.delta;
  return round_up<int64_t>(int64_t{architecture.channels(layer)} * (layer.taps - 1), kBlockColumns) +
         int64_t{delta.value_heads} * delta.key_dim * padded(delta.value_dim);
}

void copy_slot(const Architecture& architecture, int layer, const KvCache& from, int from_slot,
               const KvCache& to, int to_slot, int positions) {
  const LayerCache& source = from.layers[layer];
  const LayerCache& target = to.layers[layer];
  const int planes = target.keys.data == nullptr ? 0 : architecture.layers[layer].cache_planes();
  positions = std::min(positions, target.shape.positions);
  std::copy_n(source.states.row(from_slot), target.states.stride, target.states.row(to_slot));
  if (planes > 0) copy_positions(source.keys, from_slot, target.keys, to_slot, positions);
  if (planes > 1) copy_positions(source.values, from_slot, target.values, to_slot, positions);
}

void copy_planes(const LayerCache& from, const LayerCache& to) {
  copy_plane(from.keys, to.keys, to.shape);
  if (to.values.data != to.keys.data) copy_plane(from.values, to.values, to.shape);
}

std::string walk_text(const Architecture& architecture, const CacheShape& shape, int vector_lanes) {
  const auto layer = std::ranges::find_if(architecture.layers, &LayerSpec::owns_cache);
  if (layer == architecture.layers.end()) return "none";
  const CacheShape own = shape_in_layer(*layer, shape);
  return walk_text(plan_walk(layer->attention.kv_heads, own, AttentionChoice::flash, vector_lanes), own,
                   layer->attention.kv_heads);
}

}  // namespace stridewise::cpu
