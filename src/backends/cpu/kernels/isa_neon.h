// Arm NEON with dot products, and optionally i8mm. Assembly, because Highway's target does not imply them.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr std::string_view kInt8Instruction = kHasByteMatrices ? "smmla" : "sdot";
inline constexpr std::string_view kInt16Instruction;
inline constexpr bool kNarrowSums = false;

HWY_INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) { return sum + plain_pair_products(a, b); }

/// `sdot` is signed on both sides, so q8 codes lose their bias as they are loaded.
struct WideDot {
  static constexpr int32_t kZero = kBitsOfRounder;
  static HWY_INLINE Ints q8_start(const ActivationBlock& /*block*/) { return hn::Set(kInts, kZero); }
  static HWY_INLINE Ints q8_codes(Ints stored) {
    return stored ^ hn::Set(kInts, static_cast<int32_t>(0x80808080));
  }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    asm(".arch armv8.2-a+dotprod+crypto\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(weights.raw), "w"(inputs.raw));
    return sum;
  }
  /// sum[token, row] += the product of eight columns, for two tokens and two rows.
  static HWY_INLINE Ints add_square(Ints sum, Ints two_rows, const int8_t* first, const int8_t* second) {
    asm(".arch armv8.2-a+dotprod+crypto+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(vcombine_s8(vld1_s8(first), vld1_s8(second))), "w"(two_rows.raw));
    return sum;
  }
};

using NarrowDot = WideDot;

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
