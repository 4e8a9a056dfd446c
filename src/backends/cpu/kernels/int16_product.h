// Products of 16-bit codes for prefill attention, and the rounding that keeps their 32-bit sums in range.
// Keys, values and queries are scaled to a Euclidean length of kInt16Reach, and a query's weights to that
// sum. Either way no sum of products passes about kInt16Reach squared, which is half of what fits.
#pragma once

#include "backends/cpu/kernels/float_product.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr float kInt16Reach = 32760;  // a little room for the rounding of floats

/// Added to a sum of squares or weights: one that underflowed would let a code pass kInt16Reach.
inline constexpr float kLeastSum = 1e-30F;

/// out[i, c] = out[i, c] * kept[c] + row_scales[i] * column_scales[c] * the sum over k of a(i, k) . b[k, c],
/// where each element of `a` and `b` is a pair of codes.
struct Int16Product {
  const int16_t* a;
  int64_t a_row_stride;  ///< in codes
  int64_t a_depth_stride;
  const float* b;  ///< [depth, 32] pairs, in the floats that they were made from
  int depth;
  float* out;               ///< [row, 32]
  const float* row_scales;  ///< null for ones
  const float* column_scales;
  const float* kept;  ///< null to overwrite `out`
  uintptr_t ahead;
  int64_t ahead_bytes;

  void skip_rows(int count) {
    a += count * a_row_stride;
    out += count * kPanelRows;
    if (row_scales != nullptr) row_scales += count;
  }
};

template <int kRows>
HWY_NOINLINE void multiply_tile(const Int16Product& product, int column, int64_t ahead_step) {
  Ints sums[kRows][2];
  STRIDEWISE_UNROLL
  for (int i = 0; i < kRows; ++i) sums[i][0] = sums[i][1] = hn::Zero(kInts);
  const int16_t* a = product.a;
  const float* b = product.b + column;
  uintptr_t ahead = product.ahead;
  for (int k = 0; k < product.depth; ++k, a += product.a_depth_stride, b += kPanelRows, ahead += ahead_step) {
    prefetch(ahead);
    const Ints first = hn::BitCast(kInts, load(b));
    const Ints second = hn::BitCast(kInts, load(b + kLanes));
    STRIDEWISE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Ints factor = splat_bytes(a + i * product.a_row_stride);
      sums[i][0] = add_pair_products(sums[i][0], factor, first);
      sums[i][1] = add_pair_products(sums[i][1], factor, second);
    }
  }
  const Int16Product local = product;  // the stores below cannot alias a copy
  STRIDEWISE_UNROLL
  for (int i = 0; i < kRows; ++i) {
    STRIDEWISE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int first = column + half * kLanes;
      float* out = local.out + i * kPanelRows + first;
      Floats value = hn::ConvertTo(kFloats, sums[i][half]) * load(local.column_scales + first);
      if (local.row_scales != nullptr) value *= splat(local.row_scales[i]);
      if (local.kept != nullptr) value = hn::MulAdd(load(out), load(local.kept + first), value);
      store(value, out);
    }
  }
}

/// Rounds both, and stores them as the halves of each lane.
HWY_INLINE void store_pairs(Floats low, Floats high, float* to) {
  const Ints pairs = (hn::NearestInt(low) & hn::Set(kInts, 0xFFFF)) | hn::ShiftLeft<16>(hn::NearestInt(high));
  store(hn::BitCast(kFloats, pairs), to);
}

/// What takes a vector to codes of the length kInt16Reach.
HWY_INLINE float int16_scale(const float* x, int count) {
  Floats squares = splat(0);
  for (int i = 0; i < count; i += kLanes) {
    const Floats some = load_some(x + i, count - i);
    squares = hn::MulAdd(some, some, squares);
  }
  return std::sqrt(sum_of(squares) + kLeastSum) * (1 / kInt16Reach);
}

inline void store_int16(const Int16Head& head, int position, int head_dim, const float* key,
                        const float* value) {
  const hn::Rebind<int16_t, IntTag> singles;
  const hn::Repartition<int16_t, IntTag> pairs;
  const Floats key_factor = splat(1 / (head.key_scales[position] = int16_scale(key, head_dim)));
  const Floats value_factor = splat(1 / (head.value_scales[position] = int16_scale(value, head_dim)));
  int16_t* keys = head.keys + int64_t{position} * head_dim;
  int16_t* values = head.values + int64_t{position - position % 2} * head_dim;
  // Another thread may be writing the other half of each pair.
  const auto own_half =
      (hn::Iota(pairs, 0) & hn::Set(pairs, 1)) == hn::Set(pairs, static_cast<int16_t>(position % 2));
  for (int i = 0; i < head_dim; i += kLanes) {
    const int left = std::min(head_dim - i, kLanes);
    const auto key_codes = hn::DemoteTo(singles, hn::NearestInt(load_some(key + i, left) * key_factor));
    if (left == kLanes) {
      hn::StoreU(key_codes, singles, keys + i);
    } else {
      hn::BlendedStore(key_codes, hn::FirstN(singles, left), singles, keys + i);
    }
    const Ints value_codes = hn::NearestInt(load_some(value + i, left) * value_factor);
    hn::BlendedStore(hn::BitCast(pairs, hn::ShiftLeftSame(value_codes, position % 2 * 16)),
                     hn::And(own_half, hn::FirstN(pairs, 2 * left)), pairs, values + 2 * i);
  }
}

/// Turns queries [dim, 32] into pairs [dim / 2, 32], in place.
inline void round_queries(float* queries, int dims, float* scales) {
  for (int lane = 0; lane < kPanelRows; lane += kLanes) {
    float* column = queries + lane;
    Floats squares = splat(kLeastSum);
    for (int d = 0; d < dims; ++d)
      squares = hn::MulAdd(load(column + d * kPanelRows), load(column + d * kPanelRows), squares);
    const Floats factor = splat(kInt16Reach) / hn::Sqrt(squares);
    store(splat(1) / factor, scales + lane);
    for (int d = 0; d < dims; d += 2) {
      store_pairs(load(column + d * kPanelRows) * factor, load(column + (d + 1) * kPanelRows) * factor,
                  column + d / 2 * kPanelRows);
    }
  }
}

/// Turns softmax weights [key, 32] times their values' scales into pairs [key / 2, 32], in place. Each tile
/// has its own scales, so faint weights keep their precision beside a strong one elsewhere.
inline void round_weights(float* weights, int keys, const float* value_scales, float* scales) {
  const auto scaled = [&](int key, int vector) HWY_ATTR {
    return load(weights + key * kPanelRows + vector * kLanes) * splat(value_scales[key]);
  };
  Floats factors[kPanelVectors];
  for (Floats& sum : factors) sum = splat(kLeastSum);
  for (int key = 0; key < keys; ++key) {
    STRIDEWISE_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) factors[vector] += scaled(key, vector);
  }
  STRIDEWISE_UNROLL
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    store(factors[vector] * splat(1 / kInt16Reach), scales + vector * kLanes);
    factors[vector] = splat(kInt16Reach) / factors[vector];
  }
  for (int key = 0; key < keys; key += 2) {
    STRIDEWISE_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      const Floats next = key + 1 < keys ? scaled(key + 1, vector) : splat(0);
      store_pairs(scaled(key, vector) * factors[vector], next * factors[vector],
                  weights + key / 2 * kPanelRows + vector * kLanes);
    }
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
