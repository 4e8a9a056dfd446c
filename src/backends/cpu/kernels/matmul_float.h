// A panel of weights of any format times float activations.
#pragma once

#include "backends/cpu/kernels/float_product.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Calls `use(column, vector, weights)` over one block, for kVectors vectors of rows from `row` on.
/// Quantized weights come as bare codes.
template <WeightFormat kType, int kVectors, typename Use>
HWY_INLINE void for_each_column(const uint8_t* body, int row, const Use& use) {
  constexpr int kBits = bits_of(kType);
  constexpr int kWordColumns = is_quantized(kType) ? 32 / kBits : 1;
  for (int first = 0; first < kBlockColumns; first += kWordColumns) {
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const uint8_t* from = body + (first * kPanelRows + (row + v * kLanes) * kWordColumns) * kBits / 8;
      if constexpr (kType == WeightFormat::f32) {
        use(first, v, load_as<float>(from));
      } else if constexpr (kType == WeightFormat::f16) {
        use(first, v, load_as<hwy::float16_t>(from));
      } else if constexpr (kType == WeightFormat::bf16) {
        use(first, v, load_as<hwy::bfloat16_t>(from));
      } else {
        // Flipping each code's top bit makes it signed; two shifts then pick it out.
        const Ints word =
            load_ints(from) ^ hn::Set(kInts, static_cast<int32_t>(kBits == 4 ? 0x88888888 : 0x80808080));
        STRIDEWISE_UNROLL
        for (int i = 0; i < kWordColumns; ++i) {
          const Ints on_top = hn::ShiftLeftSame(word, 32 - kBits - (i % 4 * 8 + i / 4 * 4));
          use(first + i, v, hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(on_top)));
        }
      }
    }
  }
}

inline constexpr int kFloatPanelVectors = std::min(kPanelRows / kLanes, 4);

/// One token, straight from the packed weights.
template <WeightFormat kType>
void multiply_float_token(const PackedMatrix& matrix, const uint8_t* panel, const float* input, float* out,
                          bool accumulate) {
  const MatrixFormat format = matrix.format;
  for (int row = 0; row < kPanelRows; row += kFloatPanelVectors * kLanes) {
    Floats sums[kFloatPanelVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kFloatPanelVectors; ++v)
      sums[v] = accumulate ? load(out + row + v * kLanes) : splat(0);
    for (int index = 0; index < matrix.blocks; ++index) {
      const uint8_t* block = panel + int64_t{index} * format.block_bytes();
      const float* x = input + index * kBlockColumns;
      lead_stream(block, format.block_bytes());
      Floats dots[kFloatPanelVectors];
      STRIDEWISE_UNROLL
      for (Floats& dot : dots) dot = splat(0);
      for_each_column<kType, kFloatPanelVectors>(block + format.header_bytes(), row,
                                                 [&](int column, int v, Floats weights) HWY_ATTR {
                                                   dots[v] = hn::MulAdd(weights, splat(x[column]), dots[v]);
                                                 });
      Floats x_sum = splat(0);
      if (format.has_offsets) {
        for (int i = 0; i < kBlockColumns; i += kLanes) x_sum += load(x + i);
        x_sum = hn::SumOfLanes(kFloats, x_sum);
      }
      STRIDEWISE_UNROLL
      for (int v = 0; v < kFloatPanelVectors; ++v) {
        const uint8_t* header = block + (row + v * kLanes) * 2;
        sums[v] += is_quantized(kType) ? dots[v] * load_as<hwy::float16_t>(header) : dots[v];
        if (format.has_offsets)
          sums[v] = hn::MulAdd(load_as<hwy::float16_t>(header + kScaleBytes), x_sum, sums[v]);
      }
    }
    STRIDEWISE_UNROLL
    for (int v = 0; v < kFloatPanelVectors; ++v) store(sums[v], out + row + v * kLanes);
  }
}

/// One block as floats, [column][row].
template <WeightFormat kType>
HWY_INLINE void unpack_block(const MatrixFormat& format, const uint8_t* block, float* out) {
  for (int row = 0; row < kPanelRows; row += kLanes) {
    const Floats scales = is_quantized(kType) ? load_as<hwy::float16_t>(block + row * 2) : splat(1);
    const Floats offsets =
        format.has_offsets ? load_as<hwy::float16_t>(block + kScaleBytes + row * 2) : splat(0);
    for_each_column<kType, 1>(block + format.header_bytes(), row,
                              [&](int column, int, Floats weights) HWY_ATTR {
                                store(is_quantized(kType) ? hn::MulAdd(weights, scales, offsets) : weights,
                                      out + column * kPanelRows + row);
                              });
  }
}

/// Several tokens: a slice of the panel is unpacked into L1 once, and all of them run over it.
template <WeightFormat kType>
void multiply_float_panel(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                          FloatRows out, bool accumulate) {
  if (tokens == 1)
    return multiply_float_token<kType>(matrix, matrix.panel(panel), input.floats, out.data, accumulate);
  constexpr int kSliceBlocks = 4;
  constexpr int kBlockFloats = kBlockColumns * kPanelRows;
  alignas(kCacheLine) float unpacked[kSliceBlocks * kBlockFloats];
  const int64_t block_bytes = matrix.format.block_bytes();
  for (int first = 0; first < matrix.blocks; first += kSliceBlocks) {
    const int count = std::min(kSliceBlocks, matrix.blocks - first);
    const uint8_t* slice = matrix.panel(panel) + first * block_bytes;
    if constexpr (kType != WeightFormat::f32) {
      for (int i = 0; i < count; ++i)
        unpack_block<kType>(matrix.format, slice + i * block_bytes, unpacked + i * kBlockFloats);
    }
    multiply_rows({.a = input.floats + first * kBlockColumns,
                   .a_row_stride = int64_t{input.blocks} * kBlockColumns,
                   .a_depth_stride = 1,
                   .b = kType == WeightFormat::f32 ? reinterpret_cast<const float*>(slice) : unpacked,
                   .depth = count * kBlockColumns,
                   .out = out,
                   .accumulate = accumulate || first > 0,
                   .ahead = address_of(slice) + count * block_bytes,
                   .ahead_bytes = kSliceBlocks * block_bytes},
                  tokens);
  }
}

inline void multiply_float(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                           FloatRows out, bool accumulate) {
  constexpr std::array kByFormat = {
      multiply_float_panel<WeightFormat::f32>, multiply_float_panel<WeightFormat::f16>,
      multiply_float_panel<WeightFormat::bf16>, multiply_float_panel<WeightFormat::q8>,
      multiply_float_panel<WeightFormat::q4>};
  kByFormat[static_cast<int>(matrix.format.type)](matrix, panel, input, tokens, out, accumulate);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
