#include "backends/cpu/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"

namespace stridewise::cpu {
namespace {

static_assert(WeightBlock::kSize == kBlockColumns);

// Where the part of a code that is in a plane of `bits` bits lies.
struct CodePlace {
  int byte;
  int shift;
};

constexpr CodePlace place_of_code(int bits, int row, int column) {
  const int bit = column / 4 * bits;
  return {(bit / 8 * kPanelRows + row) * 4 + column % 4, bit % 8};
}

uint16_t read_half(const uint8_t* halves, int index) {
  uint16_t bits = 0;
  std::memcpy(&bits, halves + index * sizeof bits, sizeof bits);
  return bits;
}

void write_half(uint8_t* halves, int index, float value) {
  const uint16_t bits = float_to_f16(value);
  std::memcpy(halves + index * sizeof bits, &bits, sizeof bits);
}

// Into a zeroed body.
template <WeightFormat kType>
void copy_codes(const WeightBlock& from, int row, uint8_t* body) {
  constexpr int kLow = low_bits_of(kType);
  constexpr int kHigh = bits_of(kType) - kLow;
  for (int half = 0; has_steps(kType) && half < 2; ++half, body += kPanelRows)
    body[row] =
        static_cast<uint8_t>(from.steps[half] + (kType == WeightFormat::q2 ? 16 * from.lifts[half] : 0));
  // Four columns at a time, as bytes side by side.
  const auto put = [&](uint8_t* plane, int bits, int column, uint32_t bytes) {
    const CodePlace place = place_of_code(bits, row, column);
    uint32_t word = 0;
    std::memcpy(&word, plane + place.byte, sizeof word);
    word |= (bytes & ((1U << bits) - 1) * 0x01010101U) << place.shift;
    std::memcpy(plane + place.byte, &word, sizeof word);
  };
#pragma GCC unroll 8
  for (int column = 0; column < kBlockColumns; column += 4) {
    uint32_t bytes = 0;
    std::memcpy(&bytes, &from.codes[column], sizeof bytes);
    bytes ^= code_bias(kType) * 0x01010101U;  // which adds the bias, in as many bits as are kept
    put(body, kLow, column, bytes);
    if constexpr (kHigh > 0) put(body + kLow * kPanelRows * 4, kHigh, column, bytes >> kLow);
  }
}

// False if the scales do not fit.
bool copy_panel(const std::vector<WeightBlock>& blocks, int rows, const PackedMatrix& matrix, uint8_t* out) {
  constexpr std::array kByFormat = {copy_codes<WeightFormat::q8>, copy_codes<WeightFormat::q4>,
                                    copy_codes<WeightFormat::q4>, copy_codes<WeightFormat::q6>,
                                    copy_codes<WeightFormat::q3>, copy_codes<WeightFormat::q2>};
  const MatrixFormat& format = matrix.format;
  const auto copy = kByFormat[static_cast<int>(format.type) - static_cast<int>(WeightFormat::q8)];
  bool fits = true;
  for (int index = 0; index < matrix.blocks; ++index) {
    uint8_t* header = out + format.header_at(index);
    uint8_t* body = out + format.body_at(index);
    for (int row = 0; row < rows; ++row) {
      const WeightBlock& from = blocks[row * matrix.blocks + index];
      write_half(header, row, from.scale);
      if (format.has_offsets) write_half(header + kScaleBytes, row, from.offset);
      copy(from, row, body);
      fits &= std::abs(from.scale) <= kLargestF16 && std::abs(from.offset) <= kLargestF16;
    }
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
WeightBlock stored_block(const MatrixFormat& format, const uint8_t* header, const uint8_t* body, int row) {
  constexpr int kLow = low_bits_of(kType);
  WeightBlock block = {f16_to_float(read_half(header, row)),
                       format.has_offsets ? f16_to_float(read_half(header + kScaleBytes, row)) : 0};
  for (int half = 0; has_steps(kType) && half < 2; ++half, body += kPanelRows) {
    block.steps[half] = static_cast<int8_t>(kType == WeightFormat::q2 ? body[row] & 15 : body[row]);
    block.lifts[half] = static_cast<int8_t>(body[row] >> 4);
  }
  const auto part = [&](const uint8_t* plane, int bits, int column) {
    const CodePlace place = place_of_code(bits, row, column);
    return (plane[place.byte] >> place.shift) & ((1 << bits) - 1);
  };
  for (int column = 0; column < kBlockColumns; ++column) {
    const int high =
        kLow < bits_of(kType) ? part(body + kLow * kPanelRows * 4, bits_of(kType) - kLow, column) : 0;
    block.codes[column] = static_cast<int8_t>(part(body, kLow, column) + (high << kLow) - code_bias(kType));
  }
  return block;
}

template <WeightFormat kType>
void unpack_row_of(const PackedMatrix& matrix, int matrix_row, float* out) {
  const MatrixFormat format = matrix.format;
  const int row = matrix_row % kPanelRows;
  const uint8_t* panel = matrix.panel(matrix_row / kPanelRows);
  for (int index = 0; index < matrix.blocks; ++index, out += kBlockColumns) {
    const uint8_t* body = panel + format.body_at(index);
    if constexpr (is_quantized(kType)) {
      dequantize({.levels = format.levels},
                 stored_block<kType>(format, panel + format.header_at(index), body, row), out);
    } else {
      for (int column = 0, at = row; column < kBlockColumns; ++column, at += kPanelRows) {
        if (kType == WeightFormat::f32) {
          std::memcpy(out + column, body + at * sizeof(float), sizeof(float));
        } else {
          out[column] = (kType == WeightFormat::f16 ? f16_to_float : bf16_to_float)(read_half(body, at));
        }
      }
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
  constexpr std::array kByFormat = {unpack_row_of<WeightFormat::f32>,  unpack_row_of<WeightFormat::f16>,
                                    unpack_row_of<WeightFormat::bf16>, unpack_row_of<WeightFormat::q8>,
                                    unpack_row_of<WeightFormat::q4>,   unpack_row_of<WeightFormat::q4_levels>,
                                    unpack_row_of<WeightFormat::q6>,   unpack_row_of<WeightFormat::q3>,
                                    unpack_row_of<WeightFormat::q2>};
  kByFormat[static_cast<int>(matrix.format.type)](matrix, row, out);
  if (matrix.format.rotated) kernels.hadamard(out, matrix.blocks, kBlockColumns);
}

}  // namespace stridewise::cpu
