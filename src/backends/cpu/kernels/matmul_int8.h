// A panel of quantized weights times 8-bit activations.
#pragma once

#include <utility>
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

/// A group of four columns from a plane of kBits bits, moved up by kShift.
template <int kBits, int kShift = 0>
HWY_INLINE Ints plane_codes(const uint8_t* plane, int group) {
  const Ints stored = load_ints(plane + group * kBits / 8 * kPanelRows * 4);
  const int down = group * kBits % 8 - kShift;
  const Ints moved = down >= 0 ? hn::ShiftRightSame(stored, down) : hn::ShiftLeftSame(stored, -down);
  return moved & hn::Set(kInts, (((1 << kBits) - 1) << kShift) * 0x01010101);
}

/// The bytes that multiply a group of four columns. `levels` are those of q4_levels, each plus 128.
template <typename Dot, WeightFormat kType>
HWY_INLINE Ints group_weights(const uint8_t* codes, int group, Ints levels) {
  constexpr int kLow = low_bits_of(kType);
  if constexpr (kType == WeightFormat::q8) {
    return Dot::q8_codes(load_ints(codes + group * kPanelRows * 4));
  } else if constexpr (kType == WeightFormat::q4_levels) {
    return Dot::q8_codes(hn::TableLookupBytes(levels, plane_codes<4>(codes, group)));
  } else if constexpr (kLow == bits_of(kType)) {
    return plane_codes<kLow>(codes, group);
  } else {
    return plane_codes<kLow>(codes, group) |
           plane_codes<bits_of(kType) - kLow, kLow>(codes + kLow * kPanelRows * 4, group);
  }
}

/// What cancels the bias of the codes in one run of a block.
template <typename Dot, WeightFormat kType>
HWY_INLINE Ints run_start(const ActivationBlock& block, int run) {
  if constexpr (kType == WeightFormat::q4) {
    return hn::Set(kInts, block.narrow_q4_start);
  } else if constexpr (!has_steps(kType)) {
    return Dot::q8_start(block);
  } else if constexpr (code_bias(kType) == 0) {
    return hn::Zero(kInts);
  } else {
    const Ints factors = hn::Set(kInts, run == 0 ? 0x10000 - code_bias(kType) : -0x10000 * code_bias(kType));
    return add_pair_products(hn::Zero(kInts), factors, splat_bytes(block.run_sums.data()));
  }
}

/// A format with steps is summed in two runs of 16 columns, and any other in one.
template <WeightFormat kType>
inline constexpr int kRunsOf = has_steps(kType) ? 2 : 1;

/// The integer sums of one run. `codes` points at the tile's first row.
template <typename Dot, WeightFormat kType, int kVectors, int kTokens>
HWY_INLINE void dot_run(const uint8_t* codes, int run, Ints levels, const ActivationBlock* input,
                        int64_t stride, Ints (&dots)[kTokens][kVectors]) {
  constexpr int kGroups = kBlockColumns / 4 / kRunsOf<kType>;
  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const Ints start = run_start<Dot, kType>(input[t * stride], run);
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) dots[t][v] = start;
  }
  STRIDEWISE_UNROLL
  for (int index = 0; index < kGroups; ++index) {
    const int group = run * kGroups + index;
    Ints weights[kVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      weights[v] = group_weights<Dot, kType>(codes + v * kLanes * 4, group, levels);
    add_columns<Dot>(weights, input, stride, group * 4, dots);
  }
}

struct RunFactors {
  Floats scales;
  Floats offsets;
};

/// For a vector of rows, at whose first both pointers point.
template <WeightFormat kType, bool kOffsets>
HWY_INLINE RunFactors run_factors(const uint8_t* header, const uint8_t* steps) {
  const Floats scales = load_as<hwy::float16_t>(header);
  const Floats offsets = kOffsets ? load_as<hwy::float16_t>(header + kScaleBytes) : splat(0);
  if constexpr (!has_steps(kType)) {
    return {scales, offsets};
  } else {
    const Ints bytes =
        hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<int8_t, IntTag>(), reinterpret_cast<const int8_t*>(steps)));
    const Ints nibble = hn::Set(kInts, 15);
    return {scales * hn::ConvertTo(kFloats, kOffsets ? bytes & nibble : bytes),
            offsets * hn::ConvertTo(kFloats, hn::ShiftRight<4>(bytes) & nibble)};
  }
}

HWY_INLINE Ints biased_levels(const int8_t* levels) {
  return hn::LoadDup128(kInts, reinterpret_cast<const int32_t*>(levels)) ^
         hn::Set(kInts, static_cast<int32_t>(0x80808080));
}

/// Rows [row, row + kVectors * kLanes) of the panel, for kTokens tokens.
template <typename Dot, WeightFormat kType, bool kOffsets, int kBodies, int kVectors, int kTokens>
HWY_NOINLINE void multiply_int8_tile(const Int8Tile& tile, int row, Lookahead ahead) {
  constexpr MatrixFormat kFormat = {.type = kType, .has_offsets = kOffsets, .bodies = kBodies};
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

  const Ints levels =
      kType == WeightFormat::q4_levels ? biased_levels(tile.matrix.format.levels) : hn::Zero(kInts);
  const uint8_t* body = tile.panel;
  const uint8_t* header = body;
  for (const ActivationBlock* input = tile.input; input < tile.input + blocks; ++input) {
    if (kTokens == 1 || ahead.lines == 0) lead_stream(body, kFormat.block_bytes());
    for (int line = 0; kTokens > 1 && line < ahead.lines; ++line, ahead.address += kCacheLine)
      prefetch(ahead.address);
    if (kBodies == 1 || (input - tile.input) % kBodies == 0)
      header = std::exchange(body, body + kFormat.header_bytes());

    STRIDEWISE_UNROLL
    for (int run = 0; run < kRunsOf<kType>; ++run) {
      Ints dots[kTokens][kVectors];
      dot_run<Dot, kType>(body + kFormat.step_bytes() + row * 4, run, levels, input, blocks, dots);
      STRIDEWISE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int first = row + v * kLanes;
        const RunFactors factors =
            run_factors<kType, kOffsets>(header + first * 2, body + run * kPanelRows + first);
        STRIDEWISE_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          const ActivationBlock& activations = input[t * blocks];
          Floats value = hn::ConvertTo(kFloats, Dot::finish(dots[t][v])) * factors.scales;
          if constexpr (kOffsets) {
            const float code_sum = has_steps(kType)
                                       ? activations.run_sums[run]
                                       : static_cast<float>(activations.q8_start) * (-1.0F / 128);
            value = hn::MulAdd(factors.offsets, splat(code_sum), value);
          }
          sums[t][v] = hn::MulAdd(value, splat(activations.scale), sums[t][v]);
        }
      }
    }
    body += kFormat.body_bytes();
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

template <typename Dot, WeightFormat kType, bool kOffsets, int kBodies = 1>
void multiply_int8_panel(Int8Tile& tile, int tokens) {
  if (tokens == 1) {
    constexpr int kVectors = std::min(kPanelRows / kLanes, 4);
    for (int row = 0; row < kPanelRows; row += kVectors * kLanes)
      multiply_int8_tile<Dot, kType, kOffsets, kBodies, kVectors, 1>(tile, row, {});
    return;
  }
  // Several passes find the panel in cache, and share out the fetching of the next. A single one is a stream.
  constexpr int kBlockLines = ceil_div(
      MatrixFormat{.type = kType, .has_offsets = kOffsets, .bodies = kBodies}.block_bytes(), kCacheLine);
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
        multiply_int8_tile<Dot, kType, kOffsets, kBodies, 2, decltype(constant)::value>(tile, row, ahead);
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
  switch (format.type) {
    case WeightFormat::q4:
      if (format.bodies > 1) return multiply_int8_panel<NarrowDot, WeightFormat::q4, true, 4>(tile, tokens);
      if (format.has_offsets) return multiply_int8_panel<NarrowDot, WeightFormat::q4, true>(tile, tokens);
      return multiply_int8_panel<NarrowDot, WeightFormat::q4, false>(tile, tokens);
    case WeightFormat::q4_levels:
      return multiply_int8_panel<WideDot, WeightFormat::q4_levels, false>(tile, tokens);
    case WeightFormat::q6: return multiply_int8_panel<WideDot, WeightFormat::q6, false, 8>(tile, tokens);
    case WeightFormat::q3: return multiply_int8_panel<WideDot, WeightFormat::q3, false, 8>(tile, tokens);
    case WeightFormat::q2: return multiply_int8_panel<WideDot, WeightFormat::q2, true, 8>(tile, tokens);
    default: break;
  }
  if (format.has_offsets) return multiply_int8_panel<WideDot, WeightFormat::q8, true>(tile, tokens);
  if (format.norm_limited) return multiply_int8_panel<NarrowDot, WeightFormat::q8, false>(tile, tokens);
  multiply_int8_panel<WideDot, WeightFormat::q8, false>(tile, tokens);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
