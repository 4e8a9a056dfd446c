// Vector types and small helpers for all kernels.
// Only code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE uses the wider instructions. No compiler
// flag enables them, so none can leak into an inline function that the rest of the program shares.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "backends/cpu/kernels/kernels.h"
#include "base/numbers.h"

/// Loops over a register tile must vanish, or the tile would live in memory.
#define STRIDEWISE_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<int32_t>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
static_assert(kLanes >= 4 && kLanes <= kMostLanes);
inline constexpr int kPanelVectors = kPanelRows / kLanes;
inline constexpr int kRegisters = HWY_TARGET == HWY_EMU128 ? 8 : HWY_TARGET == HWY_AVX2 ? 16 : 32;

/// Whether one instruction multiplies two rows of bytes by two tokens.
#if defined(STRIDEWISE_I8MM)
inline constexpr bool kHasByteMatrices = true;
#else
inline constexpr bool kHasByteMatrices = false;
#endif

/// The floats within 2^22 of this are the whole numbers, in the order of their bits. So adding it rounds, and
/// an integer sum that starts at its bits needs no conversion.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr auto kBitsOfRounder = std::bit_cast<int32_t>(kRounder);

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float sum_of(Floats value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }
HWY_INLINE float max_of(Floats value) { return hn::GetLane(hn::MaxOfLanes(kFloats, value)); }

/// Loads a vector of `Stored` and widens it to floats.
template <typename Stored>
HWY_INLINE Floats load_as(const uint8_t* from) {
  const auto stored = hn::LoadU(hn::Rebind<Stored, FloatTag>(), reinterpret_cast<const Stored*>(from));
  if constexpr (std::is_same_v<Stored, float>) {
    return stored;
  } else {
    return hn::PromoteTo(kFloats, stored);
  }
}

HWY_INLINE Ints load_ints(const uint8_t* from) {
  return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(from));
}

/// Four bytes in every lane.
HWY_INLINE Ints splat_bytes(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(kInts, word);
}

/// The sum of the two products of each lane's signed 16-bit halves, without an instruction for it.
HWY_INLINE Ints plain_pair_products(Ints a, Ints b) {
  return hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b) +
         hn::ShiftRight<16>(hn::ShiftLeft<16>(a)) * hn::ShiftRight<16>(hn::ShiftLeft<16>(b));
}

/// Lane i gets lane i ^ distance.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> swap_lanes(Tag tag, hn::Vec<Tag> value, int distance) {
  const Ints partners = hn::Xor(hn::Iota(kInts, 0), hn::Set(kInts, distance));
  return hn::TableLookupLanes(value, hn::IndicesFromVec(tag, partners));
}

/// Lane i of the result joins all lanes of vector i. Three operations a vector, where one alone takes eight.
template <typename Tag, typename Join>
HWY_INLINE hn::Vec<Tag> join_each(Tag tag, hn::Vec<Tag> (&vectors)[kLanes], const Join& join) {
  STRIDEWISE_UNROLL
  for (int count = kLanes / 2; count > 0; count /= 2) {
    STRIDEWISE_UNROLL
    for (int i = 0; i < count; ++i) {
      vectors[i] = join(hn::ConcatEven(tag, vectors[2 * i + 1], vectors[2 * i]),
                        hn::ConcatOdd(tag, vectors[2 * i + 1], vectors[2 * i]));
    }
  }
  return vectors[0];
}

HWY_INLINE void transpose(Floats (&square)[kLanes]) {
  STRIDEWISE_UNROLL
  for (int round = 1; round < kLanes; round *= 2) {
    Floats dealt[kLanes];
    STRIDEWISE_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      dealt[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    }
    STRIDEWISE_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = dealt[i];
  }
}

/// The first `count` floats, or a whole vector; other lanes are zero and their memory is not touched.
HWY_INLINE Floats load_some(const float* from, int count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
  if constexpr (HWY_TARGET == HWY_AVX3) return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
  float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load(lanes);
}

HWY_INLINE void store_some(Floats value, float* to, int count) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
  if constexpr (HWY_TARGET == HWY_AVX3)
    return hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
  float lanes[kLanes];
  store(value, lanes);
  std::copy_n(lanes, count, to);
}

/// Rounds to bf16, ties to even. Highway's own conversion truncates.
HWY_INLINE void store_bf16(Floats value, uint8_t* to) {
  const hn::Rebind<hwy::bfloat16_t, FloatTag> tag;
  const Ints bits = hn::BitCast(kInts, value);
  const Ints rounded = bits + hn::Set(kInts, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(kInts, 1));
  hn::StoreU(hn::DemoteTo(tag, hn::BitCast(kFloats, rounded)), tag, reinterpret_cast<hwy::bfloat16_t*>(to));
}

/// Values past the range of f16 become its largest.
HWY_INLINE void store_f16(Floats value, uint8_t* to) {
  const hn::Rebind<hwy::float16_t, FloatTag> tag;
  const Floats clamped = hn::Clamp(value, splat(-kLargestF16), splat(kLargestF16));
  if constexpr (HWY_TARGET == HWY_EMU128) {  // its conversion truncates too
    float lanes[kLanes];
    store(clamped, lanes);
    for (int i = 0; i < kLanes; ++i) reinterpret_cast<uint16_t*>(to)[i] = float_to_f16(lanes[i]);
  } else {
    hn::StoreU(hn::DemoteTo(tag, clamped), tag, reinterpret_cast<hwy::float16_t*>(to));
  }
}

/// Stores each lane as a signed byte, saturating.
HWY_INLINE void store_bytes(Ints value, void* to) {
  const hn::Rebind<int8_t, IntTag> tag;
  hn::StoreU(hn::DemoteTo(tag, value), tag, static_cast<int8_t*>(to));
}

inline constexpr int kIntoL1 = 3;
inline constexpr int kIntoL2 = 2;  ///< which can wait for more lines than L1

/// Asks for a cache line. The address is an integer because it may lie outside any object.
template <int kLevel = kIntoL2>
HWY_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kLevel);  // NOLINT(performance-no-int-to-ptr)
}

HWY_INLINE uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// Call for each piece of a steady read. One request a kilobyte has the page tables and the hardware's
/// prefetcher ready in time, and reads an eighth faster than the hardware alone.
HWY_INLINE void lead_stream(const uint8_t* piece, int bytes, bool every_line = kPrefetchEveryLine) {
  if (every_line) {
    STRIDEWISE_UNROLL
    for (int at = 0; at < bytes; at += kCacheLine) prefetch<kIntoL1>(address_of(piece) + 4096 + at);
  } else {
    for (int at = 0; at < bytes - 512; at += 1024) prefetch(address_of(piece) + 8192 + at);
  }
}

/// The same value, in a register. The compiler then derives no other form of it, for which a tile has no
/// room.
template <typename T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

/// Likewise for a vector that was loaded, which GCC would rather load again for each use.
template <typename Vector>
HWY_INLINE Vector held(Vector value) {
#if HWY_TARGET == HWY_AVX3
  asm("" : "+v"(value.raw));
#endif
  return value;
}

/// Calls `body` with `count`, from kLeast to kMost, as a compile-time constant.
template <int kMost, int kLeast = 1, typename Body>
HWY_INLINE void with_constant(int count, const Body& body) {
  if constexpr (kMost > kLeast) {
    if (count < kMost) return with_constant<kMost - 1, kLeast>(count, body);
  }
  body(std::integral_constant<int, kMost>());
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
