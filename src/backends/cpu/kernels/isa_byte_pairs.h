// AVX2 and AVX-512 without VNNI. Their byte product adds two neighbours into 16 bits; widening after each
// costs a third of the speed. Assembly serves both widths, and stops the compiler from regrouping a chain of
// additions, which would spill the tile.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr std::string_view kInt8Instruction = "vpmaddubsw";
inline constexpr std::string_view kInt16Instruction = "vpmaddwd";
inline constexpr bool kNarrowSums = true;

HWY_INLINE Ints byte_pair_products(Ints weights, Ints inputs) {
  Ints pairs;
  asm("vpmaddubsw %2, %1, %0" : "=v"(pairs.raw) : "v"(weights.raw), "v"(inputs.raw));
  return pairs;
}

HWY_INLINE Ints pair_products(Ints a, Ints b) {
  Ints products;
  asm("vpmaddwd %2, %1, %0" : "=v"(products.raw) : "v"(a.raw), "v"(b.raw));
  return products;
}

HWY_INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(pair_products(a, b).raw));
  return sum;
}

/// Needs ActivationLimit::pairs.
struct WideDot {
  static constexpr int32_t kZero = kBitsOfRounder;
  static HWY_INLINE Ints q8_start(const ActivationBlock& block) { return hn::Set(kInts, block.q8_start); }
  static HWY_INLINE Ints q8_codes(Ints stored) { return stored; }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    return add_pair_products(sum, byte_pair_products(weights, inputs), hn::Set(kInts, 0x10001));
  }
};

/// Two 16-bit sums a lane, widened once a block. They wrap on the way; only the final value has to fit.
struct NarrowDot {
  static constexpr int32_t kZero = 0;
  static HWY_INLINE Ints q8_start(const ActivationBlock& block) {
    return hn::Set(kInts, block.narrow_q8_start);
  }
  static HWY_INLINE Ints q8_codes(Ints stored) { return stored; }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    asm("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(byte_pair_products(weights, inputs).raw));
    return sum;
  }
  static HWY_INLINE Ints finish(Ints sum) { return pair_products(sum, hn::Set(kInts, 0x10001)); }
};

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
