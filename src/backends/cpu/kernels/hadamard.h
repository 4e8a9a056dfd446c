// The fast Walsh-Hadamard transform. It spreads an outlier over its neighbours, so quantizing loses less of
// the rest.
#pragma once

#include "backends/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// One round of sums and differences between lanes `distance` apart.
HWY_INLINE Floats butterfly_lanes(Floats value, int distance) {
  const auto is_second = hn::RebindMask(kFloats, hn::TestBit(hn::Iota(kInts, 0), hn::Set(kInts, distance)));
  return hn::MulAdd(value, hn::IfThenElse(is_second, splat(-1), splat(1)),
                    swap_lanes(kFloats, value, distance));
}

/// All rounds between whole vectors.
template <int kCount>
HWY_INLINE void butterfly_vectors(Floats (&vectors)[kCount]) {
  STRIDEWISE_UNROLL
  for (int distance = 1; distance < kCount; distance *= 2) {
    STRIDEWISE_UNROLL
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const int i = pair + (pair & -distance);
      const Floats second = vectors[i + distance];
      vectors[i + distance] = vectors[i] - second;
      vectors[i] += second;
    }
  }
}

/// 1 / sqrt(columns), which makes the transform of one block or of two orthonormal.
constexpr float rotation_scale(int blocks) { return blocks == 1 ? 0.17677670F : 0.125F; }

/// Transforms runs of the largest power of two that divides `head_dim`.
inline void hadamard(float* x, int heads, int head_dim) {
  const int run = head_dim & -head_dim;
  const int count = heads * head_dim;
  const Floats factor = splat(1 / std::sqrt(static_cast<float>(run)));
  for (int i = 0; i < count; i += kLanes) {
    Floats value = load_some(x + i, count - i) * factor;
    for (int distance = 1; distance < std::min(run, kLanes); distance *= 2)
      value = butterfly_lanes(value, distance);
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
