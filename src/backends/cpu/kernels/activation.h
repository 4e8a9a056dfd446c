// Functions of one element at a time.
#pragma once

#include "backends/cpu/kernels/exp.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// The normal distribution function, by Abramowitz and Stegun's formula 7.1.26 for erfc.
HWY_INLINE Floats normal_cdf(Floats x) {
  const Floats z = hn::Abs(x) * splat(0.70710678F);
  const Floats t = splat(1) / hn::MulAdd(z, splat(0.3275911F), splat(1));
  Floats series = splat(1.061405429F);
  series = hn::MulAdd(series, t, splat(-1.453152027F));
  series = hn::MulAdd(series, t, splat(1.421413741F));
  series = hn::MulAdd(series, t, splat(-0.284496736F));
  series = hn::MulAdd(series, t, splat(0.254829592F));
  const Floats tail = series * t * softmax_weight(z * z * splat(-kLog2E)) * splat(0.5F);
  return hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Floats activated(Activation activation, Floats x) {
  switch (activation) {
    case Activation::silu: return x * sigmoid(x);
    case Activation::gelu_tanh:  // (1 + tanh(u)) / 2 is sigmoid(2u)
      return x * sigmoid(x * hn::MulAdd(x * x, splat(1.59576912F * 0.044715F), splat(1.59576912F)));
    case Activation::gelu_erf: return x * normal_cdf(x);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::relu: break;
  }
  return hn::Max(x, splat(0));
}

inline void activate(Activation activation, float* x, const float* factors, int count) {
  for (int i = 0; i < count; i += kLanes) {
    Floats value = activated(activation, load_some(x + i, count - i));
    if (factors != nullptr) value *= load_some(factors + i, count - i);
    store_some(value, x + i, count - i);
  }
}

inline void clamped_swiglu(float* gates, const float* ups, float limit, float alpha, int count) {
  for (int i = 0; i < count; i += kLanes) {
    const Floats gate = hn::Min(load_some(gates + i, count - i), splat(limit));
    const Floats up = hn::Clamp(load_some(ups + i, count - i), splat(-limit), splat(limit));
    store_some((up + splat(1)) * gate * sigmoid(gate * splat(alpha)), gates + i, count - i);
  }
}

inline void add_scaled(float* x, const float* y, float factor, int count) {
  for (int i = 0; i < count; i += kLanes) {
    const Floats sum = hn::MulAdd(load_some(y + i, count - i), splat(factor), load_some(x + i, count - i));
    store_some(sum, x + i, count - i);
  }
}

inline void scale_and_cap(float* x, const ScoreRule& rule, int count) {
  for (int i = 0; i < count; i += kLanes) {
    const Floats scaled = load_some(x + i, count - i) * splat(rule.scale);
    store_some(rule.cap > 0 ? soft_cap(scaled, rule.cap) : scaled, x + i, count - i);
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
