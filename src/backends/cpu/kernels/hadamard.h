// The fast Walsh-Hadamard transform. It spreads an outlier over a head, so 4 bits lose less of the rest.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Transforms runs of the largest power of two that divides `head_dim`.
inline void hadamard(float* x, int heads, int head_dim) {
  const int run = head_dim & -head_dim;
  const int count = heads * head_dim;
  const Floats factor = splat(1 / std::sqrt(static_cast<float>(run)));
  for (int i = 0; i < count; i += kLanes) {
    Floats value = load_some(x + i, count - i) * factor;
    for (int distance = 1; distance < std::min(run, kLanes); distance *= 2) {
      const auto is_second =
          hn::RebindMask(kFloats, hn::TestBit(hn::Iota(kInts, 0), hn::Set(kInts, distance)));
      value = swap_lanes(kFloats, value, distance) + hn::IfThenElse(is_second, hn::Neg(value), value);
    }
    store_some(value, x + i, count - i);
  }
  for (int distance = kLanes; distance < run; distance *= 2) {
    for (int i = 0; i < count; i += kLanes) {
      if ((i & distance) != 0) continue;
      const Floats first = load(x + i);
      const Floats second = load(x + i + distance);
      store(first + second, x + i);
      store(first - second, x + i + distance);
    }
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
