#include "backends/cpu/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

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

// Four rows' worth of one word each.
using Words = uint32_t __attribute__((vector_size(16)));
constexpr int kRowsAtOnce = 4;

std::array<Words, 4> transposed(const std::array<Words, 4>& rows) {
  const Words low01 = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
  const Words low23 = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
  const Words high01 = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
  const Words high23 = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
  return {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
          __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
          __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
          __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
}

// Stores kBits bits of every code, from bit kFirst on. `groups` holds four columns in each word.
template <int kBits, int kFirst>
[[gnu::always_inline]] inline void store_plane(const std::array<Words, 8>& groups, uint8_t* plane) {
  std::array<Words, kBits> words{};
#pragma GCC unroll 8
  for (int group = 0; group < 8; ++group)
    words[group * kBits / 8] |= (groups[group] >> kFirst & ((1U << kBits) - 1) * 0x01010101U)
                                << group * kBits % 8;
#pragma GCC unroll 8
  for (int word = 0; word < kBits; ++word)
    std::memcpy(plane + word * kPanelRows * 4, &words[word], sizeof(Words));
}

// One block of a whole panel, whose rows lie `stride` blocks apart.
template <WeightFormat kType>
void copy_body(const WeightBlock* blocks, int64_t stride, uint8_t* body) {
  constexpr int kLow = low_bits_of(kType);
  uint8_t* codes = body + MatrixFormat{kType}.step_bytes();
  for (int first = 0; first < kPanelRows; first += kRowsAtOnce) {
    std::array<std::array<Words, kRowsAtOnce>, 2> halves;
#pragma GCC unroll 4
    for (int i = 0; i < kRowsAtOnce; ++i) {
      const WeightBlock& from = blocks[(first + i) * stride];
      std::memcpy(&halves[0][i], from.codes.data(), sizeof(Words));
      std::memcpy(&halves[1][i], &from.codes[sizeof(Words)], sizeof(Words));
      if (!has_steps(kType)) continue;
      const int lift_factor = kType == WeightFormat::q2 ? 16 : 0;
      body[first + i] = static_cast<uint8_t>(from.steps[0] + lift_factor * from.lifts[0]);
      body[kPanelRows + first + i] = static_cast<uint8_t>(
          runs_of(kType) == 2 ? from.steps[1] + lift_factor * from.lifts[1] : from.lifts[0]);
    }
    halves = {transposed(halves[0]), transposed(halves[1])};
    std::array<Words, 8> groups;
#pragma GCC unroll 8
    for (int group = 0; group < 8; ++group)  // this adds the bias, in as many bits as are kept
      groups[group] = halves[group / 4][group % 4] ^ code_bias(kType) * 0x01010101U;
    store_plane<kLow, 0>(groups, codes + first * 4);
    if constexpr (kLow < bits_of(kType))
      store_plane<bits_of(kType) - kLow, kLow>(groups, codes + (kLow * kPanelRows + first) * 4);
  }
}

// Calls `body` with the type as a compile-time constant.
template <int kFrom = 0, typename Body>
void with_type(WeightFormat type, const Body& body) {
  constexpr auto kType = static_cast<WeightFormat>(kFrom);
  if (type == kType) return body(std::integral_constant<WeightFormat, kType>());
  if constexpr (kType != WeightFormat::q2) with_type<kFrom + 1>(type, body);
}

// For a format that has no steps, and centred codes.
void fold_step(int bits, WeightBlock& block) {
  const int centre = 1 << (bits - 1);
  block.scale *= static_cast<float>(block.steps[0]);
  block.offset = block.offset * static_cast<float>(block.lifts[0]) + static_cast<float>(centre) * block.scale;
  for (int8_t& code : block.codes) code = static_cast<int8_t>(code - centre);
}

// False if the scales do not fit.
bool copy_panel(std::span<const WeightBlock> blocks, const PackedMatrix& matrix, uint8_t* out) {
  const MatrixFormat format = matrix.format;
  bool fits = true;
  for (int index = 0; index < matrix.blocks; ++index) {
    with_type<static_cast<int>(WeightFormat::q8)>(format.type, [&](auto type) {
      copy_body<type()>(&blocks[index], matrix.blocks, out + format.body_at(index));
    });
    if (index % format.bodies != 0) continue;
    uint8_t* header = out + format.header_at(index);
    for (int row = 0; row < kPanelRows; ++row) {
      const WeightBlock& from = blocks[row * matrix.blocks + index];
      write_half(header, row, from.scale);
      if (format.has_offsets) write_half(header + kScaleBytes, row, from.offset);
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
  alignas(kCacheLine) std::array<float, size_t{kMostRotatedBlocks} * kBlockColumns * kPanelRows> block{};
  const int64_t width = int64_t{matrix.format.bodies} * kBlockColumns;
  for (int64_t first = 0; first < shape.columns; first += width) {
    const int64_t columns = std::min(width, shape.columns - first);
    if (columns < width) block.fill(0);
    for (int64_t row = 0; row < shape.rows; ++row) {
      const float* from = weights + row * shape.columns + first;
#pragma GCC unroll 8
      for (int64_t column = 0; column < columns; ++column) block[column * kPanelRows + row] = from[column];
    }
    fits &= kernels.pack_blocks(block.data(), matrix.format, options,
                                out + matrix.format.header_at(first / kBlockColumns));
  }
  return fits;
}

template <WeightFormat kType>
WeightBlock stored_block(const MatrixFormat& format, const uint8_t* header, const uint8_t* body, int row) {
  constexpr int kLow = low_bits_of(kType);
  WeightBlock block = {f16_to_float(read_half(header, row)),
                       format.has_offsets ? f16_to_float(read_half(header + kScaleBytes, row)) : 0};
  for (int half = 0; has_steps(kType) && half < 2; ++half) {
    const int step = body[half * (runs_of(kType) - 1) * kPanelRows + row];
    block.steps[half] = static_cast<int8_t>(kType == WeightFormat::q2 ? step & 15 : step);
    block.lifts[half] = static_cast<int8_t>(runs_of(kType) == 2 ? step >> 4 : body[kPanelRows + row]);
  }
  body += format.step_bytes();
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
    scratch.blocks.resize(std::max(scratch.blocks.size(), size_t{kPanelRows} * matrix.blocks));
    const std::span<WeightBlock> blocks(scratch.blocks.data(), size_t{kPanelRows} * matrix.blocks);
    source.read_blocks(id, first_row, rows, blocks.data());
    if (const BlockForm form = block_form(source.type(id)); form.steps > 0 && !has_steps(matrix.format.type))
      for (WeightBlock& block : blocks.first(rows * matrix.blocks)) fold_step(form.bits, block);
    std::ranges::fill(blocks.subspan(rows * matrix.blocks), WeightBlock{});
    fits = copy_panel(blocks, matrix, matrix.panel(panel));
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
  with_type(matrix.format.type, [&](auto type) { unpack_row_of<type()>(matrix, row, out); });
  if (const int blocks = matrix.format.rotated_blocks(); blocks > 0)
    kernels.hadamard(out, matrix.blocks / blocks, blocks * kBlockColumns);
}

}  // namespace stridewise::cpu
