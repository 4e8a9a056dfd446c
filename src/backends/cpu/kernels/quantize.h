// Activations to 8 bits, a scale for each block of 32.
#pragma once

#include "backends/cpu/kernels/hadamard.h"
#include "backends/cpu/kernels/isa.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Each lane gets the sum over its half of the block: lanes 4k and 4k+1, or 4k+2 and 4k+3.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> sum_by_half(Tag tag, hn::Vec<Tag> value) {
  value += hn::Reverse2(tag, value);
  STRIDEWISE_UNROLL
  for (int distance = 4; distance < kLanes; distance *= 2) value += swap_lanes(tag, value, distance);
  return value;
}

inline constexpr int kBlockVectors = kBlockColumns / kLanes;

/// The magnitude that becomes code 127, in every lane.
template <ActivationLimit kLimit>
HWY_INLINE Floats full_scale(const Floats (&values)[kBlockVectors]) {
  Floats largest = splat(1e-15F);  // below this the squares would underflow, and the norms be too small
  Floats squares = splat(0);
  STRIDEWISE_UNROLL
  for (const Floats value : values) {
    largest = hn::Max(largest, hn::Abs(value));
    if (kLimit != ActivationLimit::none)
      largest = hn::Max(largest, hn::Abs(value + hn::Reverse2(kFloats, value)));
    if (kLimit == ActivationLimit::norms) squares = hn::MulAdd(value, value, squares);
  }
  if (kLimit == ActivationLimit::norms) {
    largest = hn::Max(largest, hn::Sqrt(sum_by_half(kFloats, squares)) * splat(127 / kLargestHalfNorm));
  }
  return hn::MaxOfLanes(kFloats, largest);
}

/// What a narrow sum starts at, given the sums of each half's codes and the weights' bias.
HWY_INLINE int32_t narrow_start(int32_t first_half, int32_t second_half, int32_t bias) {
  if (!kNarrowSums) return -bias * (first_half + second_half);
  const auto low = static_cast<uint16_t>(-bias * first_half);
  const auto high = static_cast<uint16_t>(-bias * second_half);
  return static_cast<int32_t>(uint32_t{high} << 16 | low);
}

template <ActivationLimit kLimit>
HWY_INLINE void quantize_blocks(const float* floats, int count, bool rotated, ActivationBlock* blocks) {
  for (int index = 0; index < count; ++index, floats += kBlockColumns) {
    Floats values[kBlockVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kBlockVectors; ++v) values[v] = load(floats + v * kLanes);
    if (rotated) {
      butterfly_vectors(values);
      STRIDEWISE_UNROLL
      for (Floats& value : values) {
        STRIDEWISE_UNROLL
        for (int distance = 1; distance < kLanes; distance *= 2) value = butterfly_lanes(value, distance);
      }
    }
    ActivationBlock& block = blocks[index];
    const float largest = hn::GetLane(full_scale<kLimit>(values));
    const Floats factor = splat(127 / largest);
    Ints sums = hn::Zero(kInts);
    STRIDEWISE_UNROLL
    for (int i = 0; i < kBlockColumns; i += kLanes) {
      // Adding 1.5 * 2^23 rounds to an integer in the low bits; keeping only a byte bounds even a NaN's code.
      const Ints rounded = hn::BitCast(kInts, hn::MulAdd(values[i / kLanes], factor, splat(0x1.8p23F)));
      const Ints codes = hn::ShiftRight<24>(hn::ShiftLeft<24>(rounded));
      store_bytes(codes, &block.codes[i]);
      sums += i < kBlockColumns / 2 ? codes + hn::ShiftLeft<16>(codes)
                                    : codes;  // the first run also in the high bits
    }
    sums = sum_by_half(kInts, sums);
    const int32_t first_sums = hn::GetLane(sums);
    const int32_t second_sums = hn::GetLane(hn::Shuffle1032(sums));
    const int32_t first_half = static_cast<int16_t>(first_sums);
    const int32_t second_half = static_cast<int16_t>(second_sums);
    const int32_t first_run = (first_sums - first_half + second_sums - second_half) >> 16;
    block.run_sums = {static_cast<int16_t>(first_run),
                      static_cast<int16_t>(first_half + second_half - first_run)};
    block.scale = largest * (rotated ? kBlockRotationScale / 127 : 1.0F / 127);
    block.q8_start = -128 * (first_half + second_half);
    block.narrow_q8_start = narrow_start(first_half, second_half, 128);
    block.narrow_q4_start = narrow_start(first_half, second_half, 8);
  }
}

inline void store_activations(const float* values, int first_block, int count, const Activations& into) {
  if (into.floats != nullptr)
    std::copy_n(values, count * kBlockColumns, into.floats + first_block * kBlockColumns);
  if (into.quantized == nullptr) return;
  ActivationBlock* blocks = into.quantized + first_block;
  switch (into.limit) {
    case ActivationLimit::none:
      return quantize_blocks<ActivationLimit::none>(values, count, into.rotated, blocks);
    case ActivationLimit::pairs:
      return quantize_blocks<ActivationLimit::pairs>(values, count, into.rotated, blocks);
    case ActivationLimit::norms:
      return quantize_blocks<ActivationLimit::norms>(values, count, into.rotated, blocks);
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
