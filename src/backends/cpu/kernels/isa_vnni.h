// AVX-512 with VNNI, and AVX2 with AVX-VNNI. Assembly, because Highway's targets do not imply either.
#pragma once

#include "backends/cpu/kernels/simd.h"

#if HWY_TARGET == HWY_AVX2
#define STRIDEWISE_ENCODING "%{vex%} "  // the assembler's own choice would need AVX-512
#else
#define STRIDEWISE_ENCODING
#endif

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr std::string_view kInt8Instruction = "vpdpbusd";
inline constexpr std::string_view kInt16Instruction = "vpdpwssd";
inline constexpr bool kNarrowSums = false;

HWY_INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
  asm(STRIDEWISE_ENCODING "vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}

struct WideDot {
  static constexpr int32_t kZero = kBitsOfRounder;
  static HWY_INLINE Ints q8_start(const ActivationBlock& block) { return hn::Set(kInts, block.q8_start); }
  static HWY_INLINE Ints q8_codes(Ints stored) { return stored; }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    asm(STRIDEWISE_ENCODING "vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(inputs.raw));
    return sum;
  }
};

using NarrowDot = WideDot;

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
