// Rotary position embedding.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline void rotate(float* x, const float* turns, int half, int heads, int head_dim) {
  for (int i = 0; i < half; i += kLanes) {
    const int left = half - i;
    const Floats cosine = load_some(turns + i, left);
    const Floats sine = load_some(turns + half + i, left);
    for (int head = 0; head < heads; ++head) {
      float* pair = x + head * head_dim + i;
      const Floats first = load_some(pair, left);
      const Floats second = load_some(pair + half, left);
      store_some(hn::NegMulAdd(second, sine, first * cosine), pair, left);
      store_some(hn::MulAdd(first, sine, second * cosine), pair + half, left);
    }
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
