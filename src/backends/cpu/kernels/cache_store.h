// Writing one token's keys or values into a cache of any type and axis order.
#pragma once

#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/strided_copy.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

HWY_INLINE float largest_magnitude(const float* values, int count) {
  Floats largest = splat(0);
  for (int i = 0; i < count; i += kLanes)
    largest = hn::Max(largest, hn::Abs(load_some(values + i, count - i)));
  return max_of(largest);
}

/// Values to levels, given the stored scale. A scale of zero maps everything to zero.
HWY_INLINE Floats level_factor(CacheType type, float scale) {
  return splat(scale > 1e-30F ? largest_level(type) / scale : 0);
}

HWY_INLINE Floats int4_codes(Floats levels) { return hn::Floor(hn::Clamp(levels, splat(-8), splat(7))); }

/// With 16 levels it pays to clip the extremes: this is the scale with least error among several.
inline float best_int4_scale(const float* values, int count) {
  const float largest = largest_magnitude(values, count);
  float best = largest;
  float least_error = 3e38F;
  for (int candidate = 0; candidate < 12; ++candidate) {
    const float scale = largest * (1.02F - 0.035F * static_cast<float>(candidate));
    const Floats factor = level_factor(CacheType::int4, scale);
    Floats squares = splat(0);
    for (int i = 0; i < count; i += kLanes) {
      const Floats levels = load_some(values + i, count - i) * factor;
      const Floats rest = hn::IfThenElseZero(hn::FirstN(kFloats, std::min(count - i, kLanes)),
                                             levels - splat(0.5F) - int4_codes(levels));
      squares = hn::MulAdd(rest, rest, squares);
    }
    const float error = sum_of(squares) * scale * scale;
    if (error < least_error) {
      least_error = error;
      best = scale;
    }
  }
  return best;
}

/// One head in the cache's type, side by side. Writes whole vectors.
HWY_INLINE void encode_head(const CachePlane& plane, const float* head, float scale, uint8_t* out) {
  const int dims = plane.stored_dims();
  const Floats factor = level_factor(plane.type, scale);
  for (int d = 0; d < dims; d += kLanes) {
    const Floats value = load_some(head + d, dims - d);
    switch (plane.type) {
      case CacheType::f32: store(value, reinterpret_cast<float*>(out) + d); break;
      case CacheType::f16: store_f16(value, out + 2 * d); break;
      case CacheType::bf16: store_bf16(value, out + 2 * d); break;
      case CacheType::int8: store_bytes(hn::NearestInt(value * factor), out + d); break;
      case CacheType::int4: {
        const Ints low = hn::ConvertTo(kInts, int4_codes(value * factor));
        const Ints high = hn::ConvertTo(kInts, int4_codes(load_some(head + dims + d, dims - d) * factor));
        store_bytes(hn::ShiftLeft<4>(high) | (low & hn::Set(kInts, 15)), out + d);
      }
    }
  }
}

inline void store_in_cache(const CachePlane& plane, int slot, int position, const float* row) {
  const bool shared_scale = plane.scale_strides[kHeadAxis] == 0;
  alignas(kCacheLine) uint8_t encoded[kLargestHeadDim * sizeof(float)];
  float scale = 0;
  for (int head = 0; head < plane.heads; ++head, row += plane.head_dim) {
    if (is_quantized(plane.type) && (head == 0 || !shared_scale)) {
      const int count = plane.head_dim * (shared_scale ? plane.heads : 1);
      const uint16_t stored = float_to_bf16(plane.type == CacheType::int4 ? best_int4_scale(row, count)
                                                                          : largest_magnitude(row, count));
      *plane.scale_at(slot, position, head) = stored;
      scale = bf16_to_float(stored);
    }
    encode_head(plane, row, scale, encoded);
    copy_elements(element_bytes(plane.type), plane.stored_dims(), {encoded, 1},
                  {plane.at(slot, position, head), plane.strides[kDimAxis]});
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
