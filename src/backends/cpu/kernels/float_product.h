// The float product behind both the matrix kernel and prefill attention.
#pragma once

#include "backends/cpu/kernels/isa.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// out[i, 0:32] = or += the sum over k of a(i, k) * b[k, 0:32]
struct FloatProduct {
  const float* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const float* b;
  int depth;
  FloatRows out;
  bool accumulate;
  uintptr_t ahead = 0;  ///< memory to ask for meanwhile
  int64_t ahead_bytes = 0;
  /// If set, [depth / 32, 32]: each run of 32 k is summed apart, and joins `out` times its scales.
  const float* run_scales = nullptr;

  void skip_rows(int count) {
    a += count * a_row_stride;
    out.data = out.row(count);
  }
};

/// A tile is two vectors by this many rows: enough sums to hide the latency of a multiply-add.
inline constexpr int kFloatTileRows = kRegisters == 32 ? 8 : kRegisters * 3 / 8;

template <int kRows>
HWY_NOINLINE void multiply_tile(const FloatProduct& given, int column, int64_t ahead_step) {
  const FloatProduct product = given;  // a copy that the stores cannot alias
  const int run = product.run_scales != nullptr ? kBlockColumns : product.depth;
  const float* a = product.a;
  const float* b = product.b + column;
  uintptr_t ahead = product.ahead;
  for (int first = 0; first < product.depth; first += run) {
    Floats sums[kRows][2];
    STRIDEWISE_UNROLL
    for (int i = 0; i < kRows; ++i) sums[i][0] = sums[i][1] = splat(0);
    for (int k = 0; k < run; ++k, a += product.a_depth_stride, b += kPanelRows, ahead += ahead_step) {
      prefetch(ahead);
      const Floats left = load(b);
      const Floats right = load(b + kLanes);
      STRIDEWISE_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Floats factor = splat(a[i * product.a_row_stride]);
        sums[i][0] = hn::MulAdd(factor, left, sums[i][0]);
        sums[i][1] = hn::MulAdd(factor, right, sums[i][1]);
      }
    }
    const bool adds = product.accumulate || first > 0;
    STRIDEWISE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int at = column + half * kLanes;
      const Floats scales = product.run_scales != nullptr ? load(product.run_scales + first + at) : splat(1);
      STRIDEWISE_UNROLL
      for (int i = 0; i < kRows; ++i) {
        float* out = product.out.row(i) + at;
        store(hn::MulAdd(sums[i][half], scales, adds ? load(out) : splat(0)), out);
      }
    }
  }
}

/// Takes any product that has a `multiply_tile`.
template <typename Product = FloatProduct>
void multiply_rows(Product product, int rows) {
  const int tiles = ceil_div(rows, kFloatTileRows);
  const int64_t steps = int64_t{tiles} * (kPanelRows / (2 * kLanes)) * product.depth;
  const int64_t ahead_step = std::min<int64_t>(ceil_div(product.ahead_bytes, steps), kCacheLine);
  if (product.ahead == 0) product.ahead = address_of(product.b);  // a bad address would cost a page walk
  for (int index = 0; index < tiles; ++index) {
    const int count = ceil_div(rows, tiles - index);
    for (int column = 0; column < kPanelRows; column += 2 * kLanes) {
      with_constant<kFloatTileRows>(count, [&](auto constant) HWY_ATTR {
        multiply_tile<decltype(constant)::value>(product, column, ahead_step);
      });
      product.ahead += ahead_step * product.depth;
    }
    product.skip_rows(count);
    rows -= count;
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
