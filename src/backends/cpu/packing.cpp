#include "backends/cpu/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"

namespace stridewise::cpu {
namespace {

static_assert(WeightBlock::kSize == kBlockColumns);

// Where a code lies among a block's codes, and for q4 how far up in its byte.
struct CodePlace {
  int byte;
  int shift;
};

CodePlace place_of_code(WeightFormat type, int row, int column) {
  if (type == WeightFormat::q8) return {(column / 4 * kPanelRows + row) * 4 + column % 4, 0};
  return {(column / 8 * kPanelRows + row) * 4 + column % 4, column / 4 % 2 * 4};
}

int code_bias(WeightFormat type) { return type == WeightFormat::q8 ? 128 : 8; }

uint16_t read_half(const uint8_t* halves, int index) {
  uint16_t bits = 0;
  std::memcpy(&bits, halves + index * sizeof bits, sizeof bits);
  return bits;
}

void write_half(uint8_t* halves, int index, float value) {
  const uint16_t bits = float_to_f16(value);
  std::memcpy(halves + index * sizeof bits, &bits, sizeof bits);
}

// Into a zeroed block. False if the scales do not fit.
template <WeightFormat kType>
bool copy_codes(const WeightBlock& from, const MatrixFormat& format, int row, uint8_t* block) {
  write_half(block, row, from.scale);
  if (format.has_offsets) write_half(block + kScaleBytes, row, from.offset);
  uint8_t* codes = block + format.header_bytes();
#pragma GCC unroll 32
  for (int column = 0; column < kBlockColumns; ++column) {
    const CodePlace place = place_of_code(kType, row, column);
    codes[place.byte] |= static_cast<uint8_t>((from.codes[column] + code_bias(kType)) << place.shift);
  }
  return std::abs(from.scale) <= kLargestF16 && std::abs(from.offset) <= kLargestF16;
}

bool copy_panel(const std::vector<WeightBlock>& blocks, int rows, const PackedMatrix& matrix, uint8_t* out) {
  const auto copy =
      matrix.format.type == WeightFormat::q8 ? copy_codes<WeightFormat::q8> : copy_codes<WeightFormat::q4>;
  bool fits = true;
  for (int index = 0; index < matrix.blocks; ++index, out += matrix.format.block_bytes()) {
    for (int row = 0; row < rows; ++row)
      fits &= copy(blocks[row * matrix.blocks + index], matrix.format, row, out);
  }
  return fits;
}

bool convert_panel(const Kernels& kernels, const TensorToPack& tensor, const float* weights, int64_t rows,
                   uint8_t* out) {
  const PackedMatrix& matrix = tensor.matrix;
  const TensorShape shape = {rows, tensor.shape.columns};
  const PackOptions options = {.search = !tensor.source.is_random() && tensor.plan.clip == 1,
                               .clip = tensor.plan.clip};
  bool fits = true;
  alignas(kCacheLine) std::array<float, size_t{kBlockColumns} * kPanelRows> block{};
  for (int64_t first = 0; first < shape.columns; first += kBlockColumns, out += matrix.format.block_bytes()) {
    const int64_t columns = std::min<int64_t>(kBlockColumns, shape.columns - first);
    if (columns < kBlockColumns) block.fill(0);
    for (int64_t row = 0; row < shape.rows; ++row) {
      const float* from = weights + row * shape.columns + first;
#pragma GCC unroll 8
      for (int64_t column = 0; column < columns; ++column) block[column * kPanelRows + row] = from[column];
    }
    fits &= kernels.pack_block(block.data(), matrix.format, options, out);
  }
  return fits;
}

template <WeightFormat kType>
void unpack_row_of(const PackedMatrix& matrix, int matrix_row, float* out) {
  const MatrixFormat format = matrix.format;
  const int row = matrix_row % kPanelRows;
  const uint8_t* block = matrix.panel(matrix_row / kPanelRows);
  for (int first = 0; first < matrix.blocks * kBlockColumns;
       first += kBlockColumns, block += format.block_bytes()) {
    const float scale = is_quantized(kType) ? f16_to_float(read_half(block, row)) : 1;
    const float offset = format.has_offsets ? f16_to_float(read_half(block + kScaleBytes, row)) : 0;
    for (int column = 0; column < kBlockColumns; ++column) {
      const int index = column * kPanelRows + row;
      float weight = 0;
      if constexpr (kType == WeightFormat::f32) {
        std::memcpy(&weight, block + index * sizeof weight, sizeof weight);
      } else if constexpr (kType == WeightFormat::f16) {
        weight = f16_to_float(read_half(block, index));
      } else if constexpr (kType == WeightFormat::bf16) {
        weight = bf16_to_float(read_half(block, index));
      } else {
        const CodePlace place = place_of_code(kType, row, column);
        const int stored =
            (block[format.header_bytes() + place.byte] >> place.shift) & (2 * code_bias(kType) - 1);
        weight = scale * static_cast<float>(stored - code_bias(kType)) + offset;
      }
      out[first + column] = weight;
    }
  }
}

}  // namespace

void pack_panel(const Kernels& kernels, const TensorToPack& tensor, int panel, PackingScratch& scratch) {
  const auto& [source, id, shape, plan, matrix] = tensor;
  const int64_t first_row = int64_t{panel} * kPanelRows;
  const int64_t rows = std::min<int64_t>(kPanelRows, shape.rows - first_row);
  bool fits = false;
  if (plan.keeps_codes) {
    scratch.blocks.resize(rows * matrix.blocks);
    source.read_blocks(id, first_row, rows, scratch.blocks.data());
    fits = copy_panel(scratch.blocks, static_cast<int>(rows), matrix, matrix.panel(panel));
  } else {
    scratch.rows.resize(rows * shape.columns);
    source.read_rows(id, first_row, rows, scratch.rows.data());
    fits = convert_panel(kernels, tensor, scratch.rows.data(), rows, matrix.panel(panel));
  }
  if (!fits) {
    throw InputError(
        "the {} matrix holds NaN, infinity or a weight too large for its type; fetch the model again, "
        "or try weight_dtype=float32 without quantization",
        tensor_text(id));
  }
}

void unpack_row(const Kernels& kernels, const PackedMatrix& matrix, int row, float* out) {
  constexpr std::array kByFormat = {unpack_row_of<WeightFormat::f32>, unpack_row_of<WeightFormat::f16>,
                                    unpack_row_of<WeightFormat::bf16>, unpack_row_of<WeightFormat::q8>,
                                    unpack_row_of<WeightFormat::q4>};
  kByFormat[static_cast<int>(matrix.format.type)](matrix, row, out);
  if (matrix.format.rotated) kernels.hadamard(out, matrix.blocks, kBlockColumns);
}

}  // namespace stridewise::cpu
