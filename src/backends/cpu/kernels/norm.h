// RMS norm and layer norm of one row.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline void normalize(const float* x, const NormWeights& norm, float epsilon, int count, float* out) {
  Floats mean = splat(0);
  if (norm.bias != nullptr) {
    for (int i = 0; i < count; i += kLanes) mean += load_some(x + i, count - i);
    mean = splat(sum_of(mean) / static_cast<float>(count));
  }
  Floats squares = splat(0);
  for (int i = 0; i < count; i += kLanes) {
    Floats centred = load_some(x + i, count - i) - mean;
    if (count - i < kLanes) centred = hn::IfThenElseZero(hn::FirstN(kFloats, count - i), centred);
    squares = hn::MulAdd(centred, centred, squares);
  }
  const Floats factor = splat(1 / std::sqrt(sum_of(squares) / static_cast<float>(count) + epsilon));
  for (int i = 0; i < count; i += kLanes) {
    Floats value = (load_some(x + i, count - i) - mean) * factor;
    if (norm.weight != nullptr) value *= load_some(norm.weight + i, count - i);
    if (norm.bias != nullptr) value += load_some(norm.bias + i, count - i);
    store_some(value, out + i, count - i);
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
