// The exponential and what is built on it, to about 2e-7.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline constexpr float kLog2E = 1.44269504F;

/// Softmax weights below 2^-80 are dropped, which also keeps their products clear of slow subnormals.
inline constexpr float kLeastExponent = -80;

/// A masked score, and the least top score: a row with nothing but masked scores gets weights of zero.
inline constexpr float kMaskedScore = -3e38F;
inline constexpr float kLeastTopScore = -1e38F;

/// 2^x for |x| <= 120: a polynomial of the fraction, with the whole part added to the exponent.
HWY_INLINE Floats exp2_in_range(Floats x) {
  const Floats rounder = splat(kRounder);
  const Floats shifted = x + rounder;
  const Floats fraction = x - (shifted - rounder);
  Floats power = splat(1.3276472e-3F);
  power = hn::MulAdd(power, fraction, splat(9.6755415e-3F));
  power = hn::MulAdd(power, fraction, splat(5.5507132e-2F));
  power = hn::MulAdd(power, fraction, splat(2.4022120e-1F));
  power = hn::MulAdd(power, fraction, splat(6.9314694e-1F));
  power = hn::MulAdd(power, fraction, splat(1.0000001F));
  return hn::BitCast(kFloats, hn::BitCast(kInts, power) + hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
}

/// 2^x for x <= 0.
HWY_INLINE Floats softmax_weight(Floats x) {
  return hn::IfThenElseZero(x > splat(kLeastExponent), exp2_in_range(x));
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats exponent = hn::Clamp(x * splat(-kLog2E), splat(kLeastExponent), splat(-kLeastExponent));
  return splat(1) / (splat(1) + exp2_in_range(exponent));
}

/// cap * tanh(x / cap). Near zero it takes the series: the other form is a small difference of large numbers.
HWY_INLINE Floats soft_cap(Floats x, float cap) {
  const Floats u = x * splat(1 / cap);
  const Floats square = u * u;
  const Floats series = hn::MulAdd(hn::MulAdd(square, splat(2.0F / 15), splat(-1.0F / 3)), square, splat(1));
  return hn::IfThenElse(square < splat(0.01F), x * series,
                        hn::MulSub(sigmoid(u + u), splat(2 * cap), splat(cap)));
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
