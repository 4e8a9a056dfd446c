// One token's keys or values, into and out of a cache of any type and axis order.
#pragma once

#include "backends/cpu/kernels/cache_products.h"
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
HWY_INLINE Floats level_factor(float scale) { return splat(scale > 1e-30F ? kLargestLevel / scale : 0); }

/// Calls `pass(index, beyond)` for each int4 level above the least positive one, with the lanes nearer to it
/// than to the level below.
template <typename Pass>
HWY_INLINE void climb_int4_levels(Floats magnitudes, const Pass& pass) {
  STRIDEWISE_UNROLL
  for (int i = 9; i < 16; ++i) pass(i, magnitudes > splat((kInt4Levels[i - 1] + kInt4Levels[i]) / 2.0F));
}

HWY_INLINE Ints int4_codes(Floats levels) {
  Floats codes = splat(8);
  climb_int4_levels(hn::Abs(levels), [&](int code, auto beyond)
                                         HWY_ATTR { codes = hn::IfThenElse(beyond, splat(code), codes); });
  return hn::ConvertTo(kInts, hn::IfThenElse(levels < splat(0), splat(15) - codes, codes));
}

struct CacheScales {
  float rounding;  ///< the magnitude that becomes the largest level
  float stored;    ///< what the largest level then stands for
};

inline CacheScales int8_scales(const float* values, int count) {
  const float scale = bf16_to_float(float_to_bf16(largest_magnitude(values, count)));
  return {scale, scale};
}

/// Takes the best of several scales near the largest magnitude. The stored one is stretched so that rounding
/// does not shrink the values on average, which would flatten the softmax.
inline CacheScales best_int4_scales(const float* values, int count) {
  const float largest = largest_magnitude(values, count);
  CacheScales best = {};
  float best_fit = 0;
  for (int candidate = 0; candidate < 10 && largest > 1e-30F; ++candidate) {
    const float scale = largest * (1.2F - 0.05F * static_cast<float>(candidate));
    Floats value_by_value = splat(0);
    Floats value_by_level = splat(0);
    Floats level_by_level = splat(0);
    for (int i = 0; i < count; i += kLanes) {
      const Floats magnitudes = hn::Abs(load_some(values + i, count - i)) * level_factor(scale);
      Floats levels = hn::IfThenElseZero(magnitudes > splat(0), splat(kInt4Levels[8]));
      climb_int4_levels(magnitudes, [&](int code, auto beyond) HWY_ATTR {
        levels = hn::IfThenElse(beyond, splat(kInt4Levels[code]), levels);
      });
      value_by_value = hn::MulAdd(magnitudes, magnitudes, value_by_value);
      value_by_level = hn::MulAdd(magnitudes, levels, value_by_level);
      level_by_level = hn::MulAdd(levels, levels, level_by_level);
    }
    const float agreement = sum_of(value_by_level);
    const float stretch = sum_of(value_by_value) / agreement;
    const float fit = agreement / (stretch * sum_of(level_by_level));  // the squared cosine
    if (fit > best_fit) {
      best_fit = fit;
      best = {scale, scale * stretch};
    }
  }
  return best;
}

/// One head in the cache's type, side by side. Writes whole vectors.
HWY_INLINE void encode_head(const CachePlane& plane, const float* head, float scale, uint8_t* out) {
  const int dims = plane.stored_dims();
  const Floats factor = level_factor(scale);
  for (int d = 0; d < dims; d += kLanes) {
    const Floats value = load_some(head + d, dims - d);
    switch (plane.type) {
      case CacheType::f32: store(value, reinterpret_cast<float*>(out) + d); break;
      case CacheType::f16: store_f16(value, out + 2 * d); break;
      case CacheType::bf16: store_bf16(value, out + 2 * d); break;
      case CacheType::int8: store_bytes(hn::NearestInt(value * factor), out + d); break;
      case CacheType::int4: {
        const Ints low = int4_codes(value * factor);
        const Ints high = int4_codes(load_some(head + dims + d, dims - d) * factor);
        store_bytes(hn::ShiftRight<24>(hn::ShiftLeft<28>(high)) | low, out + d);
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
      const CacheScales scales =
          plane.type == CacheType::int4 ? best_int4_scales(row, count) : int8_scales(row, count);
      *plane.scale_at(slot, position, head) = float_to_bf16(scales.stored);
      scale = scales.rounding;
    }
    encode_head(plane, row, scale, encoded);
    copy_elements(element_bytes(plane.type), plane.stored_dims(), {encoded, 1},
                  {plane.at(slot, position, head), plane.strides[kDimAxis]});
  }
}

template <CacheType kType>
void load_heads(const CachePlane& plane, int slot, int position, float* row) {
  constexpr int kBytes = element_bytes(kType);
  const int dims = plane.stored_dims();
  alignas(kCacheLine) uint8_t gathered[kLargestHeadDim * kBytes];
  for (int head = 0; head < plane.heads; ++head) {
    const uint8_t* from = plane.at(slot, position, head);
    if (plane.strides[kDimAxis] != 1) {
      copy_elements(kBytes, dims, {from, plane.strides[kDimAxis]}, {gathered, 1});
      from = gathered;
    }
    const Floats factor =
        splat(is_quantized(kType) ? bf16_to_float(*plane.scale_at(slot, position, head)) / kLargestLevel : 1);
    for (int part = 0; part < plane.parts(); ++part, row += dims) {
      for (int d = 0; d < dims; d += kLanes)
        store_some(load_cache<kType>(from + d * kBytes, 4 * part) * factor, row + d, dims - d);
    }
  }
}

inline void load_from_cache(const CachePlane& plane, int slot, int position, float* row) {
  constexpr std::array kByType = {load_heads<CacheType::f32>, load_heads<CacheType::f16>,
                                  load_heads<CacheType::bf16>, load_heads<CacheType::int8>,
                                  load_heads<CacheType::int4>};
  kByType[static_cast<int>(plane.type)](plane, slot, position, row);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
