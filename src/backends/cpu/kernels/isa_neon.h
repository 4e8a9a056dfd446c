// Arm NEON with dot products. Assembly, because Highway's target does not imply them.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr int kRegisters = 32;
inline constexpr std::string_view kInt8Instruction = "sdot";
inline constexpr std::string_view kInt16Instruction;
inline constexpr bool kNarrowSums = false;

HWY_INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) { return sum + plain_pair_products(a, b); }

/// `sdot` is signed on both sides, so q8 codes lose their bias as they are loaded.
struct WideDot {
  static HWY_INLINE Ints q8_start(const ActivationBlock& /*block*/) { return hn::Zero(kInts); }
  static HWY_INLINE Ints q8_codes(Ints stored) {
    return stored ^ hn::Set(kInts, static_cast<int32_t>(0x80808080));
  }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    asm(".arch armv8.2-a+dotprod+crypto\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(weights.raw), "w"(inputs.raw));
    return sum;
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
};

using NarrowDot = WideDot;

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
