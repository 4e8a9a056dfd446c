// Float weights to a packed block. Lanes run over rows, so choosing each row's scale needs no shuffles.
#pragma once

#include <span>

#include "backends/cpu/kernels/hadamard.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// A vector's worth of rows, over the columns that share a scale.
using BlockColumns = std::span<const Floats>;

struct CodeRange {
  float lowest;
  float highest;
};

HWY_INLINE Floats codes_for(Floats weights, Floats factor, CodeRange range) {
  return hn::Round(hn::Clamp(weights * factor, splat(range.lowest), splat(range.highest)));
}

/// The largest factor from weights to codes that clips nothing. For q4 its sign sends the extreme to -8.
HWY_INLINE Floats full_factor(BlockColumns columns, const MatrixFormat& format, float clip) {
  Floats least = splat(0);
  Floats most = splat(1e-15F);
  Floats half_squares = splat(1e-30F);  // of the longest half block
  for (size_t first = 0; first < columns.size(); first += kBlockColumns) {
    Floats squares[2] = {splat(0), splat(0)};
    for (int column = 0; column < kBlockColumns; ++column) {
      const Floats weights = columns[first + column];
      least = hn::Min(least, weights);
      most = hn::Max(most, weights);
      squares[column / 2 % 2] = hn::MulAdd(weights, weights, squares[column / 2 % 2]);
    }
    half_squares = hn::Max(half_squares, hn::Max(squares[0], squares[1]));
  }
  const Floats extreme = hn::IfThenElse(hn::Neg(least) > most, least, most) * splat(clip);
  if (format.type == WeightFormat::q4) return splat(-8) / extreme;
  const Floats factor = splat(127) / hn::Abs(extreme);
  if (!format.norm_limited) return factor;
  return hn::Min(factor, splat(kLargestHalfNorm) / hn::Sqrt(half_squares));
}

struct RowScales {
  Floats factor;  ///< weights to codes
  Floats scale;   ///< codes to weights
};

/// Tries factors around the full one, each with its least-squares scale. Those for q8 are never larger, so
/// a norm limit still holds.
HWY_INLINE RowScales search_scales(BlockColumns columns, Floats full, WeightFormat type, CodeRange range) {
  constexpr int kCandidates = 16;
  const float first = type == WeightFormat::q4 ? 1.12F : 1.0F;
  const float step = type == WeightFormat::q4 ? 0.02F : 0.004F;
  // At 4 bits a model suffers most from errors in its largest weights, so those count for more.
  Floats costs[kMostRotatedBlocks * kBlockColumns];
  Floats mean_square = splat(0);
  for (const Floats weights : columns) mean_square = hn::MulAdd(weights * full, weights * full, mean_square);
  mean_square *= splat(1 / static_cast<float>(columns.size()));
  for (size_t column = 0; column < columns.size(); ++column) {
    const Floats size = columns[column] * full;
    costs[column] = type == WeightFormat::q4 ? hn::Sqrt(hn::MulAdd(size, size, mean_square)) : splat(1);
  }
  RowScales best = {full, splat(1) / full};
  Floats least_error = splat(3e38F);
  for (int candidate = 0; candidate < kCandidates; ++candidate) {
    const Floats factor = full * splat(first - step * static_cast<float>(candidate));
    // Sums over what rounding left, in units of a code: the weights' own squares would drown the error.
    Floats rest_by_rest = splat(0);
    Floats rest_by_code = splat(0);
    Floats code_by_code = splat(1e-20F);
    for (size_t column = 0; column < columns.size(); ++column) {
      const Floats weights = columns[column];
      const Floats codes = codes_for(weights, factor, range);
      const Floats rest = hn::MulSub(weights, factor, codes);
      rest_by_rest = hn::MulAdd(rest * costs[column], rest, rest_by_rest);
      rest_by_code = hn::MulAdd(rest * costs[column], codes, rest_by_code);
      code_by_code = hn::MulAdd(codes * costs[column], codes, code_by_code);
    }
    const Floats stretch = rest_by_code / code_by_code;
    const Floats error = hn::NegMulAdd(stretch, rest_by_code, rest_by_rest) / (factor * factor);
    const auto better = error < least_error;
    least_error = hn::Min(error, least_error);
    best.factor = hn::IfThenElse(better, factor, best.factor);
    best.scale = hn::IfThenElse(better, (splat(1) + stretch) / factor, best.scale);
  }
  return best;
}

/// Quantizes a vector's worth of rows, from `row` on.
template <int kColumns>
void pack_rows(const float* floats, int row, const MatrixFormat& format, const PackOptions& options,
               uint8_t* out) {
  Floats columns[kColumns];
  for (int column = 0; column < kColumns; ++column) {
    columns[column] =
        load(floats + column * kPanelRows + row) * splat(format.rotated ? rotation_scale(format.bodies) : 1);
  }
  if (format.rotated) butterfly_vectors(columns);
  const bool q4 = format.type == WeightFormat::q4;
  const CodeRange range = q4 ? CodeRange{-8, 7} : CodeRange{-127, 127};
  const Floats full = full_factor(columns, format, options.clip);
  const RowScales scales =
      options.search ? search_scales(columns, full, format.type, range) : RowScales{full, splat(1) / full};
  store_f16(scales.scale, out + 2 * row);

  const int word_columns = q4 ? 8 : 4;
  auto* words = reinterpret_cast<int32_t*>(out + format.header_bytes()) + row;
  for (int first = 0; first < kColumns; first += word_columns, words += kPanelRows) {
    Ints word = hn::Zero(kInts);
    for (int i = 0; i < word_columns; ++i) {
      const Floats codes = codes_for(columns[first + i], scales.factor, range);
      word |= hn::ShiftLeftSame(hn::ConvertTo(kInts, codes + splat(q4 ? 8 : 128)), i % 4 * 8 + i / 4 * 4);
    }
    hn::StoreU(word, kInts, words);
  }
}

inline bool pack_blocks(const float* block, const MatrixFormat& format, const PackOptions& options,
                        uint8_t* out) {
  const int count = format.bodies * kPanelRows * kBlockColumns;
  const bool wide_range = format.type == WeightFormat::f32 || format.type == WeightFormat::bf16;
  const Floats limit = splat(wide_range ? 3e38F : kLargestF16);
  auto in_range = hn::FirstN(kFloats, kLanes);
  for (int i = 0; i < count; i += kLanes) in_range = hn::And(in_range, hn::Abs(load(block + i)) <= limit);
  if (!hn::AllTrue(kFloats, in_range)) return false;

  if (is_quantized(format.type)) {
    const auto pack =
        format.bodies == 1 ? pack_rows<kBlockColumns> : pack_rows<kMostRotatedBlocks * kBlockColumns>;
    for (int row = 0; row < kPanelRows; row += kLanes) pack(block, row, format, options, out);
  } else if (format.type == WeightFormat::f32) {
    std::memcpy(out, block, count * sizeof(float));
  } else if (format.type == WeightFormat::f16) {
    for (int i = 0; i < count; i += kLanes) store_f16(load(block + i), out + 2 * i);
  } else {
    for (int i = 0; i < count; i += kLanes) store_bf16(load(block + i), out + 2 * i);
  }
  return true;
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
