// AVX2. Its byte product adds two neighbours into 16 bits; widening after each costs a third of the speed.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr int kRegisters = 16;
inline constexpr std::string_view kInt8Instruction = "vpmaddubsw";
inline constexpr std::string_view kInt16Instruction = "vpmaddwd";
inline constexpr bool kNarrowSums = true;

/// Stops the compiler from regrouping a chain of additions, which would spill the tile.
HWY_INLINE Ints in_order(__m256i sum) {
  asm("" : "+x"(sum));
  return Ints{sum};
}

HWY_INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
  return in_order(_mm256_add_epi32(sum.raw, _mm256_madd_epi16(a.raw, b.raw)));
}

/// Needs ActivationLimit::pairs.
struct WideDot {
  static HWY_INLINE Ints q8_start(const ActivationBlock& block) { return hn::Set(kInts, block.q8_start); }
  static HWY_INLINE Ints q8_codes(Ints stored) { return stored; }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    const __m256i pairs = _mm256_maddubs_epi16(weights.raw, inputs.raw);
    return in_order(_mm256_add_epi32(sum.raw, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
};

/// Two 16-bit sums a lane, widened once a block. They wrap on the way; only the final value has to fit.
struct NarrowDot {
  static HWY_INLINE Ints q8_start(const ActivationBlock& block) {
    return hn::Set(kInts, block.narrow_q8_start);
  }
  static HWY_INLINE Ints q8_codes(Ints stored) { return stored; }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    return in_order(_mm256_add_epi16(sum.raw, _mm256_maddubs_epi16(weights.raw, inputs.raw)));
  }
  static HWY_INLINE Ints finish(Ints sum) { return Ints{_mm256_madd_epi16(sum.raw, _mm256_set1_epi16(1))}; }
};

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
