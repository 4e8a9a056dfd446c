// Any processor: Highway's vectors are plain arrays of four, and the compiler does what it can with them.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr std::string_view kInt8Instruction = "plain C++";
inline constexpr std::string_view kInt16Instruction;
inline constexpr bool kNarrowSums = false;

HWY_INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) { return sum + plain_pair_products(a, b); }

struct WideDot {
  static constexpr int32_t kZero = 0;
  static HWY_INLINE Ints q8_start(const ActivationBlock& block) { return hn::Set(kInts, block.q8_start); }
  static HWY_INLINE Ints q8_codes(Ints stored) { return stored; }
  static HWY_INLINE Ints add(Ints sum, Ints weights, Ints inputs) {
    for (int shift = 0; shift < 32; shift += 8) {
      const auto input = static_cast<int8_t>(inputs.raw[0] >> shift);
      for (int lane = 0; lane < kLanes; ++lane) {
        sum.raw[lane] += static_cast<int16_t>(((weights.raw[lane] >> shift) & 0xFF) * input);
      }
    }
    return sum;
  }
  static HWY_INLINE Ints finish(Ints sum) { return sum; }
};

using NarrowDot = WideDot;

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
