// A panel of weights of any format times float activations. Each block is summed apart and then added,
// for one token as for many, so a token's result has the same bits in any company.
#pragma once

#include "backends/cpu/kernels/float_product.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Calls `use(column, vector, weights)` over one block, for kVectors vectors of rows from `row` on.
/// Quantized weights come as bare codes. With `leads`, each line that is read asks for one further on.
template <WeightFormat kType, int kVectors, typename Use>
HWY_INLINE void for_each_code(const uint8_t* body, int row, bool leads, const Use& use) {
  constexpr int kBits = bits_of(kType);
  constexpr int kWordColumns = is_quantized(kType) ? 32 / kBits : 1;
  constexpr int kWordBytes = kPanelRows * kWordColumns * kBits / 8;
  for (int first = 0; first < kBlockColumns; first += kWordColumns) {
    if (leads) lead_stream(body + first / kWordColumns * kWordBytes, kWordBytes, true);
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

/// Likewise, for weights that lack only their `block_scales`.
template <WeightFormat kType, int kVectors, typename Use>
HWY_INLINE void for_each_column(const MatrixFormat& format, const uint8_t* block, int row, bool leads,
                                const Use& use) {
  const uint8_t* body = block + format.header_bytes();
  if (!is_quantized(kType) || !format.has_offsets)
    return for_each_code<kType, kVectors>(body, row, leads, use);
  Floats scales[kVectors];
  Floats offsets[kVectors];
  STRIDEWISE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    scales[v] = load_as<hwy::float16_t>(block + (row + v * kLanes) * 2);
    offsets[v] = load_as<hwy::float16_t>(block + kScaleBytes + (row + v * kLanes) * 2);
  }
  for_each_code<kType, kVectors>(body, row, leads, [&](int column, int v, Floats codes) HWY_ATTR {
    use(column, v, hn::MulAdd(codes, scales[v], offsets[v]));
  });
}

template <WeightFormat kType>
HWY_INLINE Floats block_scales(const MatrixFormat& format, const uint8_t* block, int row) {
  return is_quantized(kType) && !format.has_offsets ? load_as<hwy::float16_t>(block + row * 2) : splat(1);
}

inline constexpr int kFloatPanelVectors = std::min(kPanelVectors, 4);

/// One token, straight from the packed weights.
template <WeightFormat kType>
void multiply_float_token(const PackedMatrix& matrix, const uint8_t* panel, const float* input, float* out,
                          bool accumulate) {
  const MatrixFormat format = matrix.format;
  const bool every_line = kPrefetchEveryLine;
  for (int row = 0; row < kPanelRows; row += kFloatPanelVectors * kLanes) {
    Floats sums[kFloatPanelVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kFloatPanelVectors; ++v)
      sums[v] = accumulate ? load(out + row + v * kLanes) : splat(0);
    for (int index = 0; index < matrix.blocks; ++index) {
      const uint8_t* block = panel + int64_t{index} * format.block_bytes();
      const float* x = input + index * kBlockColumns;
      lead_stream(block, every_line ? format.header_bytes() : format.block_bytes(), every_line);
      Floats dots[kFloatPanelVectors];
      STRIDEWISE_UNROLL
      for (Floats& dot : dots) dot = splat(0);
      for_each_column<kType, kFloatPanelVectors>(format, block, row, every_line,
                                                 [&](int column, int v, Floats weights) HWY_ATTR {
                                                   dots[v] = hn::MulAdd(weights, splat(x[column]), dots[v]);
                                                 });
      STRIDEWISE_UNROLL
      for (int v = 0; v < kFloatPanelVectors; ++v)
        sums[v] = hn::MulAdd(dots[v], block_scales<kType>(format, block, row + v * kLanes), sums[v]);
    }
    STRIDEWISE_UNROLL
    for (int v = 0; v < kFloatPanelVectors; ++v) store(sums[v], out + row + v * kLanes);
  }
}

/// One block as floats, [column][row], and its scales. Floats that are stored as such stay where they are.
template <WeightFormat kType>
HWY_INLINE void unpack_block(const MatrixFormat& format, const uint8_t* block, float* out, float* scales) {
  for (int row = 0; row < kPanelRows; row += kLanes) {
    store(block_scales<kType>(format, block, row), scales + row);
    if constexpr (kType != WeightFormat::f32) {
      for_each_column<kType, 1>(format, block, row, false, [&](int column, int, Floats weights) HWY_ATTR {
        store(weights, out + column * kPanelRows + row);
      });
    }
  }
}

/// Several tokens: a slice of the panel is unpacked into L1 once, and all of them run over it.
template <WeightFormat kType>
void multiply_float_panel(const PackedMatrix& matrix, const uint8_t* panel, const Activations& input,
                          int tokens, FloatRows out, bool accumulate) {
  if (tokens == 1) return multiply_float_token<kType>(matrix, panel, input.floats, out.data, accumulate);
  constexpr int kFloatSliceBlocks = 4;
  constexpr int kBlockFloats = kBlockColumns * kPanelRows;
  alignas(kCacheLine) float unpacked[kFloatSliceBlocks * kBlockFloats];
  alignas(kCacheLine) float scales[kFloatSliceBlocks * kPanelRows];
  const int64_t block_bytes = matrix.format.block_bytes();
  for (int first = 0; first < matrix.blocks; first += kFloatSliceBlocks) {
    const int count = std::min(kFloatSliceBlocks, matrix.blocks - first);
    const uint8_t* slice = panel + first * block_bytes;
    for (int i = 0; i < count; ++i) {
      unpack_block<kType>(matrix.format, slice + i * block_bytes, unpacked + i * kBlockFloats,
                          scales + i * kPanelRows);
    }
    multiply_rows({.a = input.floats + first * kBlockColumns,
                   .a_row_stride = int64_t{input.blocks} * kBlockColumns,
                   .a_depth_stride = 1,
                   .b = kType == WeightFormat::f32 ? reinterpret_cast<const float*>(slice) : unpacked,
                   .depth = count * kBlockColumns,
                   .out = out,
                   .accumulate = accumulate || first > 0,
                   .ahead = address_of(slice) + count * block_bytes,
                   .ahead_bytes = kFloatSliceBlocks * block_bytes,
                   .run_scales = scales},
                  tokens);
  }
}

inline void multiply_float(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                           const PanelOutputs& to) {
  constexpr std::array kByFormat = {
      multiply_float_panel<WeightFormat::f32>, multiply_float_panel<WeightFormat::f16>,
      multiply_float_panel<WeightFormat::bf16>, multiply_float_panel<WeightFormat::q8>,
      multiply_float_panel<WeightFormat::q4>};
  for (int index = 0; index < to.panels; ++index) {
    kByFormat[static_cast<int>(matrix.format.type)](
        matrix, matrix.panel(panel) + index * matrix.panel_bytes(), input, tokens,
        to.rows.from_column(index * to.second), to.accumulate);
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
