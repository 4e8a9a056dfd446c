// The two products that decode attention makes with a cache, read in place in any axis order.
//
// Of the sequence and dimension axes call the inner one x and the outer one y. Slots and heads that lie
// inside both are independent problems side by side, so for each y memory holds a run [x][pair]. A vector
// takes as many whole steps of x as fit. Then every layout needs only two loops:
//   spread: out[x] = the sum over y of factor[y] * cache[y][x]
//   fold:   out[y] = the sum over x of factor[x] * cache[y][x], which ends in a sum across lanes
// Scores are a fold and outputs a spread where x is the dimension, and the other way round where it is not.
// Factors and results are [head][index][pair]. Vectors may run past their end: such lanes are never used, or
// meet a factor of zero, and stores go in rising order so that each overwrites its neighbour's spare lanes.
// So a cache must hold only finite numbers, also where it is not in use.
#pragma once

#include "backends/cpu/kernels/isa.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// How a vector's lanes are shared out: lane = step * pairs + pair.
struct LaneMap {
  int pairs;
  int steps;
  int used;  ///< steps * pairs
  Ints pair_of_lane;
  Floats step_of_lane;  ///< huge in spare lanes
  int halvings = 0;     ///< rounds that add the upper steps onto the lower, until step 0 has all
  Ints partners[4];
  Floats has_partner[4];  ///< all bits set, or none
};

HWY_INLINE LaneMap map_lanes(int pairs, int period) {
  LaneMap map{};
  map.pairs = pairs;
  map.steps = pairs == period ? kLanes / pairs : 1;
  map.used = map.steps * pairs;
  const Ints lane = hn::Iota(kInts, 0);
  const Floats middle = hn::ConvertTo(kFloats, lane) + splat(0.5F);
  const Ints step = hn::ConvertTo(kInts, middle * splat(1 / static_cast<float>(pairs)));
  map.pair_of_lane = lane - step * hn::Set(kInts, pairs);
  map.step_of_lane =
      hn::IfThenElse(hn::FirstN(kFloats, map.used), hn::ConvertTo(kFloats, step), splat(1e30F));
  for (int steps = map.steps; steps > 1; steps = ceil_div(steps, 2), ++map.halvings) {
    const auto paired = hn::FirstN(kInts, steps / 2 * pairs);
    map.partners[map.halvings] =
        lane + hn::IfThenElseZero(paired, hn::Set(kInts, ceil_div(steps, 2) * pairs));
    map.has_partner[map.halvings] = hn::BitCast(kFloats, hn::VecFromMask(kInts, paired));
  }
  return map;
}

HWY_INLINE Floats pick_lanes(Floats value, Ints lanes) {
  return hn::TableLookupLanes(value, hn::IndicesFromVec(kFloats, lanes));
}

/// Lane `pair` gets the sum over that pair's steps.
HWY_INLINE Floats sum_steps(const LaneMap& map, Floats value) {
  for (int i = 0; i < map.halvings; ++i) value += pick_lanes(value, map.partners[i]) & map.has_partner[i];
  return value;
}

HWY_INLINE Floats max_steps(const LaneMap& map, Floats value) {
  for (int i = 0; i < map.halvings; ++i) value = hn::Max(value, pick_lanes(value, map.partners[i]));
  return value;
}

struct CacheProduct {
  const uint8_t* cache;
  int64_t y_bytes;       ///< from one y to the next
  int64_t vector_bytes;  ///< from one vector of x to the next
  int y_count;
  int x_vectors;
  int nibble_shift;  ///< int4: 0 for the low half of a byte, 4 for the high
  uintptr_t ahead;   ///< each read asks for the memory this much further on
  FloatRows factors;
  FloatRows out;
};

template <CacheType kType>
HWY_INLINE Floats load_cache(const uint8_t* from, int nibble_shift) {
  if constexpr (kType == CacheType::f32) {
    return load_as<float>(from);
  } else if constexpr (kType == CacheType::f16) {
    return load_as<hwy::float16_t>(from);
  } else if constexpr (kType == CacheType::bf16) {
    return load_as<hwy::bfloat16_t>(from);
  } else {
    const hn::Rebind<int8_t, IntTag> bytes;
    auto levels = hn::LoadU(bytes, reinterpret_cast<const int8_t*>(from));
    if constexpr (kType == CacheType::int4) {
      const hn::Repartition<uint16_t, decltype(bytes)> twos;
      const auto codes = hn::BitCast(bytes, hn::ShiftRightSame(hn::BitCast(twos, levels), nibble_shift)) &
                         hn::Set(bytes, 15);
      levels = hn::TableLookupBytes(hn::Load(hn::Full128<int8_t>(), kInt4Levels.data()), codes);
    }
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, levels));
  }
}

/// Query heads that share a pass: four sums each must stay in registers.
inline constexpr int kHeadsAtOnce = kRegisters == 32 ? kMostHeadsAtOnce : kRegisters == 16 ? 3 : 1;

/// Vectors that one cache line holds, when they lie end to end.
template <CacheType kType>
inline constexpr int kVectorsPerLine = kCacheLine / (kLanes * element_bytes(kType));

/// kVectors vectors of x from `first` on. kOnePair: a factor is one number, not one for each pair.
template <CacheType kType, int kHeads, bool kOnePair, int kVectors>
HWY_INLINE void spread_vectors(const CacheProduct& product, const LaneMap& map, int first) {
  Floats sums[kHeads][kVectors];
  STRIDEWISE_UNROLL
  for (int h = 0; h < kHeads; ++h) {
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[h][v] = splat(0);
  }
  const int64_t vector_bytes = kOnePair ? kLanes * element_bytes(kType) : product.vector_bytes;
  const uint8_t* run = product.cache + first * vector_bytes;
  for (int64_t y = 0; y < product.y_count; ++y, run += product.y_bytes) {
    Floats factors[kHeads];
    STRIDEWISE_UNROLL
    for (int h = 0; h < kHeads; ++h) {
      const float* row = product.factors.row(h);
      factors[h] = kOnePair ? splat(row[y]) : pick_lanes(load(row + y * map.pairs), map.pair_of_lane);
    }
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (!kOnePair || v % kVectorsPerLine<kType> == 0)
        prefetch(address_of(run) + v * vector_bytes + product.ahead);
      const Floats cached = load_cache<kType>(run + v * vector_bytes, product.nibble_shift);
      STRIDEWISE_UNROLL
      for (int h = 0; h < kHeads; ++h) sums[h][v] = hn::MulAdd(factors[h], cached, sums[h][v]);
    }
  }
  STRIDEWISE_UNROLL
  for (int h = 0; h < kHeads; ++h) {
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums[h][v], product.out.row(h) + (first + v) * map.used);
  }
}

template <CacheType kType, int kHeads, bool kOnePair>
void spread(const CacheProduct& product, const LaneMap& map) {
  int first = 0;
  for (; first + 4 <= product.x_vectors; first += 4)
    spread_vectors<kType, kHeads, kOnePair, 4>(product, map, first);
  for (; first < product.x_vectors; ++first) spread_vectors<kType, kHeads, kOnePair, 1>(product, map, first);
}

/// Adds a vector's halves until four lanes are left, and stores those.
template <typename Tag>
HWY_INLINE void store_quarters(Tag /*tag*/, hn::Vec<Tag> value, float* out) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    hn::StoreU(value, Tag(), out);
  } else {
    const hn::Half<Tag> half;
    store_quarters(half, hn::LowerHalf(half, value) + hn::UpperHalf(half, value), out);
  }
}

/// Stores the sums of four vectors' lanes. Transposing as it adds takes 13 operations where 32 would be
/// needed.
HWY_INLINE void store_four_sums(const Floats (&sums)[4], float* out) {
  const hn::Repartition<uint64_t, FloatTag> twos;
  const auto ab = hn::BitCast(
      twos, hn::InterleaveLower(kFloats, sums[0], sums[1]) + hn::InterleaveUpper(kFloats, sums[0], sums[1]));
  const auto cd = hn::BitCast(
      twos, hn::InterleaveLower(kFloats, sums[2], sums[3]) + hn::InterleaveUpper(kFloats, sums[2], sums[3]));
  const Floats abcd = hn::BitCast(kFloats, hn::InterleaveLower(twos, ab, cd)) +
                      hn::BitCast(kFloats, hn::InterleaveUpper(twos, ab, cd));
  store_quarters(kFloats, abcd, out);
}

/// Four values of y from `y` on, whose runs lie `y_bytes` apart.
template <CacheType kType, int kHeads, bool kOnePair>
HWY_INLINE void fold_runs(const CacheProduct& product, const LaneMap& map, int64_t y, int64_t y_bytes) {
  Floats sums[kHeads][4];
  STRIDEWISE_UNROLL
  for (int h = 0; h < kHeads; ++h) {
    STRIDEWISE_UNROLL
    for (int r = 0; r < 4; ++r) sums[h][r] = splat(0);
  }
  const int64_t vector_bytes = kOnePair ? kLanes * element_bytes(kType) : product.vector_bytes;
  const uint8_t* run = product.cache + y * product.y_bytes;
  const uint8_t* const end = run + product.x_vectors * vector_bytes;
  const float* factor = product.factors.data;
  for (; run != end; run += vector_bytes, factor += kOnePair ? kLanes : map.used) {
    Floats factors[kHeads];
    STRIDEWISE_UNROLL
    for (int h = 0; h < kHeads; ++h) factors[h] = load(factor + h * product.factors.stride);
    const bool starts_line = !kOnePair || (address_of(run) & (kCacheLine - vector_bytes)) == 0;
    if (starts_line) {
      STRIDEWISE_UNROLL
      for (int r = 0; r < 4; ++r) prefetch(address_of(run) + product.ahead + r * y_bytes);
    }
    STRIDEWISE_UNROLL
    for (int r = 0; r < 4; ++r) {
      const Floats cached = load_cache<kType>(run + r * y_bytes, product.nibble_shift);
      STRIDEWISE_UNROLL
      for (int h = 0; h < kHeads; ++h) sums[h][r] = hn::MulAdd(factors[h], cached, sums[h][r]);
    }
  }
  STRIDEWISE_UNROLL
  for (int h = 0; h < kHeads; ++h) {
    if constexpr (kOnePair) {
      store_four_sums(sums[h], product.out.row(h) + y);
    } else {
      STRIDEWISE_UNROLL
      for (int r = 0; r < 4; ++r) store(sum_steps(map, sums[h][r]), product.out.row(h) + (y + r) * map.pairs);
    }
  }
}

template <CacheType kType, int kHeads, bool kOnePair>
void fold(const CacheProduct& given, const LaneMap& map) {
  const CacheProduct product = given;  // a copy that the stores cannot alias
  int y = 0;
  for (; y + 4 <= product.y_count; y += 4)
    fold_runs<kType, kHeads, kOnePair>(product, map, y, product.y_bytes);
  for (; y < product.y_count; ++y) fold_runs<kType, kHeads, kOnePair>(product, map, y, 0);
}

template <CacheType kType>
void multiply_cache_of(const CacheProduct& product, const LaneMap& map, int heads, bool folds) {
  with_constant<kHeadsAtOnce>(heads, [&](auto constant) HWY_ATTR {
    constexpr int kHeads = decltype(constant)::value;
    if (map.steps == kLanes)
      return (folds ? fold<kType, kHeads, true> : spread<kType, kHeads, true>)(product, map);
    (folds ? fold<kType, kHeads, false> : spread<kType, kHeads, false>)(product, map);
  });
}

inline void multiply_cache(CacheType type, const CacheProduct& product, const LaneMap& map, int heads,
                           bool folds) {
  constexpr std::array kByType = {multiply_cache_of<CacheType::f32>, multiply_cache_of<CacheType::f16>,
                                  multiply_cache_of<CacheType::bf16>, multiply_cache_of<CacheType::int8>,
                                  multiply_cache_of<CacheType::int4>};
  kByType[static_cast<int>(type)](product, map, heads, folds);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
