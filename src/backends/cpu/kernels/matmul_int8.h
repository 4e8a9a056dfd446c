// A panel of quantized weights times 8-bit activations.
#pragma once

#include "backends/cpu/kernels/isa.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// A tile is two vectors of rows by this many tokens. With 32 registers that is 12 integer and 12 float sums.
/// With 16 it is 8 integer sums, and the float ones, touched once a block, stay in L1.
inline constexpr int kInt8TileTokens = kRegisters == 32 ? 6 : kRegisters / 4;

/// Weights to ask for while a tile runs: `lines` cache lines with each block.
struct Lookahead {
  uintptr_t address;
  int lines;
};

struct Int8Tile {
  const PackedMatrix& matrix;
  const uint8_t* panel;
  const ActivationBlock* input;  ///< [tokens, blocks]
  FloatRows out;
  bool accumulate;
};

/// Adds four columns, `weights` against each token's codes at `column`.
template <typename Dot, int kVectors, int kTokens>
HWY_INLINE void add_columns(const Ints (&weights)[kVectors], const ActivationBlock* input, int64_t stride,
                            int column, Ints (&dots)[kTokens][kVectors]) {
  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const Ints codes = splat_bytes(&input[t * stride].codes[column]);
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) dots[t][v] = Dot::add(dots[t][v], weights[v], codes);
  }
}

/// The integer sums of one block. `codes` points at the tile's first row.
template <typename Dot, WeightFormat kType, int kVectors, int kTokens>
HWY_INLINE void dot_block(const uint8_t* codes, const ActivationBlock* input, int64_t stride,
                          Ints (&dots)[kTokens][kVectors]) {
  constexpr bool kNibbles = kType == WeightFormat::q4;
  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const ActivationBlock& block = input[t * stride];
    const Ints start = kNibbles ? hn::Set(kInts, block.narrow_q4_start) : Dot::q8_start(block);
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) dots[t][v] = start;
  }
  STRIDEWISE_UNROLL
  for (int group = 0; group < kBlockColumns / 4; ++group) {
    Ints weights[kVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Ints stored = load_ints(codes + ((kNibbles ? group / 2 : group) * kPanelRows + v * kLanes) * 4);
      if constexpr (kNibbles) {
        weights[v] = (group % 2 == 0 ? stored : hn::ShiftRight<4>(stored)) & hn::Set(kInts, 0x0F0F0F0F);
      } else {
        weights[v] = Dot::q8_codes(stored);
      }
    }
    add_columns<Dot>(weights, input, stride, group * 4, dots);
  }
}

/// Rows [row, row + kVectors * kLanes) of the panel, for kTokens tokens.
template <typename Dot, WeightFormat kType, bool kOffsets, int kVectors, int kTokens>
HWY_NOINLINE void multiply_int8_tile(const Int8Tile& tile, int row, Lookahead ahead) {
  constexpr MatrixFormat kFormat = {kType, kOffsets};
  const int64_t blocks = tile.matrix.blocks;
  Floats storage[kTokens][kVectors];
  auto* sums = storage;
  // Where they cannot all have registers, hiding their address makes the compiler leave the float sums in
  // memory.
  if constexpr (2 * kTokens * kVectors + 4 > kRegisters) asm("" : "+r"(sums));
  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[t][v] = splat(0);
  }

  const uint8_t* block = tile.panel;
  for (const ActivationBlock* input = tile.input; input < tile.input + blocks; ++input) {
    if (kTokens == 1 || ahead.lines == 0) lead_stream(block, kFormat.block_bytes());
    for (int line = 0; kTokens > 1 && line < ahead.lines; ++line, ahead.address += kCacheLine)
      prefetch(ahead.address);
    Ints dots[kTokens][kVectors];
    dot_block<Dot, kType>(block + kFormat.header_bytes() + row * 4, input, blocks, dots);
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const uint8_t* header = block + (row + v * kLanes) * 2;
      const Floats scales = load_as<hwy::float16_t>(header);
      STRIDEWISE_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const ActivationBlock& activations = input[t * blocks];
        Floats value = hn::ConvertTo(kFloats, Dot::finish(dots[t][v])) * scales;
        if constexpr (kOffsets) {
          const Floats code_sum = splat(static_cast<float>(activations.q8_start) * (-1.0F / 128));
          value = hn::MulAdd(load_as<hwy::float16_t>(header + kScaleBytes), code_sum, value);
        }
        sums[t][v] = hn::MulAdd(value, splat(activations.scale), sums[t][v]);
      }
    }
    block += kFormat.block_bytes();
  }

  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* out = tile.out.row(t) + row + v * kLanes;
      store(tile.accumulate ? load(out) + sums[t][v] : sums[t][v], out);
    }
  }
}

template <typename Dot, WeightFormat kType, bool kOffsets>
void multiply_int8_panel(Int8Tile& tile, int tokens) {
  if (tokens == 1) {
    constexpr int kVectors = std::min(kPanelRows / kLanes, 4);
    for (int row = 0; row < kPanelRows; row += kVectors * kLanes)
      multiply_int8_tile<Dot, kType, kOffsets, kVectors, 1>(tile, row, {});
    return;
  }
  // Several passes find the panel in cache, and share out the fetching of the next. A single one is a stream.
  constexpr int kBlockLines = MatrixFormat{kType, kOffsets}.block_bytes() / kCacheLine;
  const int tiles = ceil_div(tokens, kInt8TileTokens);
  const int passes = tiles * kPanelRows / (2 * kLanes);
  const int lines_per_pass = passes > 1 ? ceil_div(kBlockLines, passes) : 0;
  uintptr_t next = address_of(tile.panel) + tile.matrix.panel_bytes();
  int lines_left = kBlockLines;
  const int few = tokens / tiles;  // tiles are even, since a very small one would be slow
  const int fuller_tiles = tokens % tiles;
  for (int index = 0; index < tiles; ++index) {
    const int count = few + (index < fuller_tiles ? 1 : 0);
    for (int row = 0; row < kPanelRows; row += 2 * kLanes) {
      const Lookahead ahead = {next, std::min(lines_per_pass, lines_left)};
      with_constant<kInt8TileTokens>(count, [&](auto constant) HWY_ATTR {
        multiply_int8_tile<Dot, kType, kOffsets, 2, decltype(constant)::value>(tile, row, ahead);
      });
      next += int64_t{ahead.lines} * kCacheLine * tile.matrix.blocks;
      lines_left -= ahead.lines;
    }
    tile.input += int64_t{count} * tile.matrix.blocks;
    tile.out.data = tile.out.row(count);
  }
}

inline void multiply_int8(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                          FloatRows out, bool accumulate) {
  Int8Tile tile = {matrix, matrix.panel(panel), input.quantized, out, accumulate};
  const MatrixFormat& format = matrix.format;
  if (format.type == WeightFormat::q4) {
    if (format.has_offsets) return multiply_int8_panel<NarrowDot, WeightFormat::q4, true>(tile, tokens);
    return multiply_int8_panel<NarrowDot, WeightFormat::q4, false>(tile, tokens);
  }
  if (format.has_offsets) return multiply_int8_panel<WideDot, WeightFormat::q8, true>(tile, tokens);
  if (format.norm_limited) return multiply_int8_panel<NarrowDot, WeightFormat::q8, false>(tile, tokens);
  multiply_int8_panel<WideDot, WeightFormat::q8, false>(tile, tokens);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
