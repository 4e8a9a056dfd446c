// A panel of quantized weights times 8-bit activations.
#pragma once

#include "backends/cpu/kernels/quantized_panel.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// A tile is two vectors of rows by this many tokens. With 32 registers that is 12 integer and 12 float sums.
/// With 16 it is 8 integer sums, and the float ones, touched once a block, stay in L1.
inline constexpr int kInt8TileTokens = kRegisters == 32 ? 6 : kRegisters / 4;

/// Blocks that are unpacked at once. With their factors they fill two thirds of an L1 cache of 48 KB.
inline constexpr int kSliceBlocks = 24;

/// Weights to ask for during a pass over a slice: `lines` cache lines with each integer sum.
struct Lookahead {
  uintptr_t address;
  int lines;

  HWY_INLINE void ask() {
    for (int line = 0; line < lines; ++line, address += kCacheLine) prefetch(address);
  }
};

struct Int8Tile {
  const ActivationBlock* input;
  int64_t stride;  ///< from one token's blocks to the next's
  int blocks;
  const float* carried;  ///< [token, 32]: the sums of earlier slices; null in the first
  FloatRows out;
  bool accumulate;
};

/// What cancels the bias of the codes in one run of a block.
template <typename Dot, WeightFormat kType>
HWY_INLINE Ints run_start(const ActivationBlock& block, int run) {
  constexpr int kBias = code_bias(kType);
  if constexpr (kType == WeightFormat::q4) {
    return hn::Set(kInts, block.narrow_q4_start);
  } else if constexpr (kType == WeightFormat::q8 || kType == WeightFormat::q4_levels) {
    return Dot::q8_start(block);
  } else if constexpr (kBias == 0) {
    return hn::Set(kInts, Dot::kZero);
  } else {
    const int32_t factors =
        (run == 0 ? 0x10000 - kBias : 0) + (run + 1 == runs_of(kType) ? -0x10000 * kBias : 0);
    return add_pair_products(hn::Set(kInts, Dot::kZero), hn::Set(kInts, factors),
                             splat_bytes(block.run_sums.data()));
  }
}

/// Each token's activations, at the tile's place in its panel.
template <int kTokens>
struct TileInputs {
  const uint8_t* firsts[kTokens];
  int64_t offset = 0;  ///< in bytes; one register moves them all on

  HWY_INLINE const ActivationBlock& block(int token, int later = 0) const {
    return reinterpret_cast<const ActivationBlock*>(firsts[token] + offset)[later];
  }
  HWY_INLINE const int8_t* codes(int token, int group) const {
    return &block(token, group / kBlockGroups).codes[group % kBlockGroups * kGroupColumns];
  }
};

/// Adds kGroups groups of columns, from `first` on.
template <int kGroups, typename Panel, int kVectors, int kTokens>
HWY_INLINE void add_groups(const Panel& panel, int row, const TileInputs<kTokens>& inputs, int first,
                           Ints (&dots)[kTokens][kVectors]) {
  STRIDEWISE_UNROLL
  for (int index = 0; index < kGroups; ++index) {
    Ints weights[kVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = panel.weights(first + index, row + v * kLanes);
    STRIDEWISE_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const Ints codes = splat_bytes(inputs.codes(t, first + index));
      STRIDEWISE_UNROLL
      for (int v = 0; v < kVectors; ++v) dots[t][v] = Panel::Dot::add(dots[t][v], weights[v], codes);
    }
  }
}

/// From two tokens' sums of four rows to two squares of two rows by both tokens, or back.
HWY_INLINE void swap_corners(Ints& first, Ints& second) {
  const Ints lower = hn::ConcatLowerLower(kInts, second, first);
  second = hn::ConcatUpperUpper(kInts, second, first);
  first = lower;
}

/// The same sums with an instruction that takes two rows by two tokens. An odd token is taken twice.
template <int kGroups, typename Panel, int kVectors, int kTokens>
HWY_INLINE void add_groups_in_squares(const Panel& panel, int row, const TileInputs<kTokens>& inputs,
                                      int first, Ints (&dots)[kTokens][kVectors]) {
  constexpr int kPairs = ceil_div(kTokens, 2);
  const auto partner = [](int pair) { return std::min(2 * pair + 1, kTokens - 1); };
  Ints squares[kPairs * kVectors][2];
  STRIDEWISE_UNROLL
  for (int i = 0; i < kPairs * kVectors; ++i) {
    squares[i][0] = dots[i / kVectors * 2][i % kVectors];
    squares[i][1] = dots[partner(i / kVectors)][i % kVectors];
    swap_corners(squares[i][0], squares[i][1]);
  }
  STRIDEWISE_UNROLL
  for (int index = 0; index < kGroups; index += 2) {
    const int group = first + index;
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Ints left = panel.weights(group, row + v * kLanes);
      const Ints right = panel.weights(group + 1, row + v * kLanes);
      const Ints rows[2] = {hn::InterleaveLower(kInts, left, right), hn::InterleaveUpper(kInts, left, right)};
      STRIDEWISE_UNROLL
      for (int i = 0; i < 2 * kPairs; ++i) {
        Ints& square = squares[i / 2 * kVectors + v][i % 2];
        square = Panel::Dot::add_square(square, rows[i % 2], inputs.codes(i / 2 * 2, group),
                                        inputs.codes(partner(i / 2), group));
      }
    }
  }
  STRIDEWISE_UNROLL
  for (int i = 0; i < kPairs * kVectors; ++i) {
    swap_corners(squares[i][0], squares[i][1]);
    dots[partner(i / kVectors)][i % kVectors] = squares[i][1];
    dots[i / kVectors * 2][i % kVectors] = squares[i][0];
  }
}

template <typename Dot>
HWY_INLINE Floats scaled_sum(Ints dot, const RunFactors& factors) {
  if constexpr (Dot::kZero == kBitsOfRounder) {
    return hn::MulAdd(hn::BitCast(kFloats, dot), factors.scales, factors.bases);
  } else {
    return hn::ConvertTo(kFloats, Dot::finish(dot)) * factors.scales;
  }
}

/// Takes one integer sum for each of the tile's rows and tokens, and adds it to their float sums.
template <int kTokens, typename Panel, int kVectors>
HWY_INLINE void add_run(const Panel& panel, int row, const TileInputs<kTokens>& inputs, int run,
                        Floats (*sums)[kVectors]) {
  constexpr int kRuns = Panel::kRuns;
  constexpr int kGroups = Panel::kBlocksPerSum * kBlockGroups / kRuns;
  Ints dots[kTokens][kVectors];
  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t) {
    const Ints start = run_start<typename Panel::Dot, Panel::kFormat.type>(inputs.block(t), run);
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) dots[t][v] = start;
  }
  if constexpr (kHasByteMatrices && kTokens > 1) {
    add_groups_in_squares<kGroups>(panel, row, inputs, run * kGroups, dots);
  } else {
    add_groups<kGroups>(panel, row, inputs, run * kGroups, dots);
  }
  STRIDEWISE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const RunFactors factors = panel.factors(run, row + v * kLanes);
    STRIDEWISE_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      const ActivationBlock& input = inputs.block(t);
      Floats value = scaled_sum<typename Panel::Dot>(dots[t][v], factors);
      if constexpr (Panel::kFormat.has_offsets) {
        const float code_sum = kRuns == 2 ? static_cast<float>(input.run_sums[run]) : input.code_sum;
        value = hn::MulAdd(factors.offsets, splat(code_sum), value);
      }
      sums[t][v] = hn::MulAdd(value, splat(input.scale), sums[t][v]);
    }
  }
}

/// Rows [row, row + kVectors * kLanes) of the panel, for kTokens tokens.
template <int kVectors, int kTokens, typename Panel>
HWY_NOINLINE void multiply_int8_tile(const Panel& start, const Int8Tile& tile, int row, Lookahead ahead) {
  if constexpr (kVectors == kPanelVectors) row = 0;
  Floats storage[kTokens][kVectors];
  auto* sums = storage;
  // Where they cannot all have registers, hiding their address makes the compiler leave the float sums in
  // memory.
  if constexpr (2 * kTokens * kVectors + 4 > kRegisters) asm("" : "+r"(sums));
  TileInputs<kTokens> inputs;
  const ActivationBlock* input = tile.input;
  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t, input += tile.stride) {
    inputs.firsts[t] = reinterpret_cast<const uint8_t*>(input = opaque(input));
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[t][v] = splat(0);
  }
  if (tile.carried != nullptr) {
    STRIDEWISE_UNROLL
    for (int i = 0; i < kTokens * kVectors; ++i)
      sums[i / kVectors][i % kVectors] =
          load(tile.carried + i / kVectors * kPanelRows + row + i % kVectors * kLanes);
  }

  constexpr int64_t kInputBytes = Panel::kBlocksPerSum * sizeof(ActivationBlock);
  const int64_t end = tile.blocks * int64_t{sizeof(ActivationBlock)};
  for (Panel panel = start; inputs.offset != end;
       inputs.offset = opaque(inputs.offset + kInputBytes), panel.advance()) {
    if constexpr (Panel::kIsPacked) {
      lead_stream(panel.body, Panel::kBlocksPerSum * Panel::kFormat.block_bytes());
    } else {
      ahead.ask();
    }
    STRIDEWISE_UNROLL
    for (int run = 0; run < Panel::kRuns; ++run) add_run(panel, row, inputs, run, sums);
  }

  const Int8Tile local = tile;  // the stores cannot alias a copy
  float* out = local.out.data + row;
  STRIDEWISE_UNROLL
  for (int t = 0; t < kTokens; ++t, out = opaque(out + local.out.stride)) {
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(local.accumulate ? load(out + v * kLanes) + sums[t][v] : sums[t][v], out + v * kLanes);
  }
}

/// All tokens over one slice. The passes over it share out the fetching of the next.
template <typename Packed>
void multiply_int8_slice(Packed packed, Int8Tile tile, int tokens) {
  constexpr int kSumLines = ceil_div(Packed::kBlocksPerSum * Packed::kFormat.block_bytes(), kCacheLine);
  UnpackedSum<Packed> unpacked[kSliceBlocks / Packed::kBlocksPerSum];
  const UnpackedSlice<Packed> slice = {packed, unpacked};
  const int sums = tile.blocks / Packed::kBlocksPerSum;
  const int tiles = ceil_div(tokens, kInt8TileTokens);
  int passes = tiles * kPanelVectors / 2 + (slice.kHoldsCodes ? 1 : 0);
  int lines_left = kSumLines;
  uintptr_t next = address_of(packed.header) + int64_t{tile.blocks} * Packed::kFormat.block_bytes();
  const auto next_share = [&] {
    const Lookahead share = {next, ceil_div(lines_left, passes--)};
    next += int64_t{share.lines} * kCacheLine * sums;
    lines_left -= share.lines;
    return share;
  };

  Lookahead ahead = slice.kHoldsCodes ? next_share() : Lookahead{};
  for (int sum = 0; sum < sums; ++sum, packed.advance()) {
    ahead.ask();
    unpacked[sum].unpack(packed);
  }
  const int few = tokens / tiles;  // tiles are even, since a very small one would be slow
  const int fuller_tiles = tokens % tiles;
  for (int index = 0; index < tiles; ++index) {
    const int count = few + (index < fuller_tiles ? 1 : 0);
    for (int t = 0; t < count; ++t) {  // these will be written when the tile ends
      prefetch<kIntoL1>(address_of(tile.out.row(t)));
      prefetch<kIntoL1>(address_of(tile.out.row(t)) + kCacheLine);
    }
    for (int row = 0; row < kPanelRows; row += 2 * kLanes) {
      with_constant<kInt8TileTokens, kRegisters == 8 ? 1 : 2>(count, [&](auto constant) HWY_ATTR {
        multiply_int8_tile<2, decltype(constant)::value>(slice, tile, row, next_share());
      });
    }
    tile.input += count * tile.stride;
    tile.out.data = tile.out.row(count);
    if (tile.carried != nullptr) tile.carried += count * kPanelRows;
  }
}

template <typename Packed>
void multiply_int8_panel(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                         FloatRows out, bool accumulate) {
  const uint8_t* data = matrix.panel(panel);
  if (tokens == 1) {
    constexpr int kVectors = std::min(kPanelVectors, 4);
    const Int8Tile tile = {input.quantized, input.blocks, matrix.blocks, nullptr, out, accumulate};
    for (int row = 0; row < kPanelRows; row += kVectors * kLanes)
      multiply_int8_tile<kVectors, 1>(Packed{data, matrix.format.levels}, tile, row, {});
    return;
  }
  alignas(kCacheLine) float carried[kMostTokensPerTask * kPanelRows];
  const int even_slice = ceil_div(matrix.blocks, ceil_div(matrix.blocks, kSliceBlocks));
  for (int first = 0, blocks = 0; first < matrix.blocks; first += blocks) {
    blocks = std::min(round_up(even_slice, Packed::kFormat.bodies), matrix.blocks - first);
    const bool is_last = first + blocks == matrix.blocks;
    multiply_int8_slice(Packed{data + Packed::kFormat.header_at(first), matrix.format.levels},
                        {input.quantized + first, input.blocks, blocks, first > 0 ? carried : nullptr,
                         is_last ? out : FloatRows{carried, kPanelRows}, is_last && accumulate},
                        tokens);
  }
}

template <typename Dot, WeightFormat kType, bool kOffsets = false, int kBodies = 1>
inline constexpr auto kProductOf = multiply_int8_panel<PackedPanel<Dot, kType, kOffsets, kBodies>>;

inline Kernels::PanelProduct* int8_product_for(const MatrixFormat& format) {
  using enum WeightFormat;
  switch (format.type) {
    case q4:
      if (format.bodies > 1) return kProductOf<NarrowDot, q4, true, 4>;
      return format.has_offsets ? kProductOf<NarrowDot, q4, true> : kProductOf<NarrowDot, q4>;
    case q4_levels: return kProductOf<WideDot, q4_levels>;
    case q5: return format.has_offsets ? kProductOf<WideDot, q5, true> : kProductOf<WideDot, q5>;
    case q4_stepped: return kProductOf<NarrowDot, q4_stepped, true, 8>;
    case q5_stepped: return kProductOf<WideDot, q5_stepped, true, 8>;
    case q6: return kProductOf<WideDot, q6, false, 8>;
    case q3: return kProductOf<WideDot, q3, false, 8>;
    case q2: return kProductOf<WideDot, q2, true, 8>;
    default: break;
  }
  if (format.bodies == 1) return format.norm_limited ? kProductOf<NarrowDot, q8> : kProductOf<WideDot, q8>;
  return format.norm_limited ? kProductOf<NarrowDot, q8, false, kMostRotatedBlocks>
                             : kProductOf<WideDot, q8, false, kMostRotatedBlocks>;
}

inline void multiply_int8(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                          FloatRows out, bool accumulate) {
  int8_product_for(matrix.format)(matrix, panel, input, tokens, out, accumulate);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
