// AVX-512 with VNNI. Assembly, because Highway's target does not imply VNNI.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr int kRegisters = 32;
inline constexpr std::string_view kInt8Instruction = "vpdpbusd";
inline constexpr std::string_view kInt16Instruction = "vpdpwssd";
inline constexpr bool kNarrowSums = false;

HWY_INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}

struct WideDot {
  static HWY_INLINE Ints q8_start(const ActivationBlock& block) { return hn::Set(kInts, block.q8_start); }
  static HWY_INLINE Ints q8_codes(Ints stored) { return stored; }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(inputs.raw));
    return sum;
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
};

using NarrowDot = WideDot;

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
