// A panel of quantized weights times 8-bit activations.
#pragma once

#include "backends/cpu/kernels/quantized_panel.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// A tile is two vectors of rows by this many tokens. With 32 registers that is 12 integer and 12 float sums.
/// With 16 it is 8 integer sums, and the float ones, touched once a block, stay in L1.
inline constexpr int kInt8TileTokens = kRegisters == 32 ? 6 : kRegisters / 4;

/// Over two panels it is four vectors by half as many. That takes a seventh fewer loads, of which Ice Lake
/// does only one a cycle at 512 bits.
inline constexpr bool kTakesPairs = kLanes == 16;

/// Blocks of all panels that are unpacked at once. With their factors they nearly fill an L1 cache of 48 KB.
inline constexpr int kSliceBlocks = kTakesPairs ? 36 : 24;

/// Weights to ask for during a pass over a slice: `lines` cache lines of each panel with each integer sum.
template <int kPanels>
struct Lookahead {
  uintptr_t address;
  int lines;
  int64_t panel_bytes;

  HWY_INLINE void ask() {
    for (int line = 0; line < lines; ++line, address += kCacheLine) {
      prefetch(address);
      if (kPanels > 1) prefetch(address + panel_bytes);
    }
  }
};

struct Int8Tile {
  const ActivationBlock* input;
  int64_t stride;  ///< from one token's blocks to the next's
  int blocks;
  const float* carried;  ///< [token, row]: the sums of earlier slices; null in the first
  FloatRows out;
  int64_t second_out;  ///< from the first panel's outputs to the second's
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
    for (int v = 0; v < kVectors; ++v) weights[v] = held(panel.weights(first + index, row + v * kLanes));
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
    // The second product is exact, since a scale has at most 19 bits, and a tile's tokens share it.
    return hn::MulAdd(hn::BitCast(kFloats, dot), factors.scales, factors.scales * splat(-kRounder));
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
template <int kVectors, int kTokens, typename Panel, int kPanels>
HWY_INLINE void multiply_int8_tile(const Panel& start, const Int8Tile& tile, int row,
                                   Lookahead<kPanels> ahead) {
  if constexpr (kVectors >= kPanelVectors) row = 0;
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
          load(tile.carried + i / kVectors * kPanels * kPanelRows + row + i % kVectors * kLanes);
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
    for (int v = 0; v < kVectors; ++v) {
      float* to = out + v % kPanelVectors * kLanes + v / kPanelVectors * local.second_out;
      store(local.accumulate ? load(to) + sums[t][v] : sums[t][v], to);
    }
  }
}

/// All tokens over the next slice of each panel. The passes over it share out the fetching of the one after,
/// which `ahead` points at.
template <typename Packed, int kPanels>
void multiply_int8_slice(std::array<Packed, kPanels>& panels, Int8Tile tile, int tokens,
                         Lookahead<kPanels> ahead) {
  constexpr int kVectors = 2 * kPanels;
  constexpr int kTokens = kInt8TileTokens / kPanels;
  UnpackedSum<Packed> unpacked[kSliceBlocks / Packed::kBlocksPerSum];
  const UnpackedSlice<Packed, kPanels> slice = {panels, unpacked};
  const int sums = tile.blocks / Packed::kBlocksPerSum;
  const int tiles = ceil_div(tokens, kTokens);
  int passes = tiles * kPanelVectors / 2 + (slice.kHoldsCodes ? 1 : 0);
  int lines_left = ceil_div(Packed::kBlocksPerSum * Packed::kFormat.block_bytes(), kCacheLine);
  const auto next_share = [&] {
    ahead.address += int64_t{ahead.lines} * kCacheLine * sums;
    ahead.lines = lines_left <= passes ? std::min(lines_left, 1) : ceil_div(lines_left, passes);
    lines_left -= ahead.lines;
    --passes;
    return ahead;
  };

  Lookahead<kPanels> while_unpacking = slice.kHoldsCodes ? next_share() : ahead;
  std::array<Packed, kPanels> cursors = panels;  // a copy that the stores cannot alias
  for (int sum = 0; sum < sums; ++sum) {
    while_unpacking.ask();
    STRIDEWISE_UNROLL
    for (int panel = 0; panel < kPanels; ++panel) {
      unpacked[sum * kPanels + panel].unpack(cursors[panel]);
      cursors[panel].advance();
    }
  }
  panels = cursors;
  const int few = tokens / tiles;  // tiles are even, since a very small one would be slow
  const int fuller_tiles = tokens % tiles;
  for (int index = 0; index < tiles; ++index) {
    const int count = few + (index < fuller_tiles ? 1 : 0);
    for (int t = 0; tile.accumulate && t < count; ++t) {  // these are read when the tile ends
      STRIDEWISE_UNROLL
      for (int line = 0; line < 2 * kPanels; ++line)
        prefetch<kIntoL1>(address_of(tile.out.row(t) + line / 2 * tile.second_out) + line % 2 * kCacheLine);
    }
    for (int row = 0; row < kPanels * kPanelRows; row += kVectors * kLanes) {
      with_constant<kTokens, kInt8TileTokens == 2 ? 1 : 2>(count, [&](auto constant) HWY_ATTR {
        multiply_int8_tile<kVectors, decltype(constant)::value>(slice, tile, row, next_share());
      });
    }
    tile.input += count * tile.stride;
    tile.out.data = tile.out.row(count);
    if (tile.carried != nullptr) tile.carried += count * kPanels * kPanelRows;
  }
}

/// For two tokens or more.
template <typename Packed, int kPanels>
void multiply_int8_slices(const PackedMatrix& matrix, const uint8_t* data, const Int8Tile& whole,
                          int tokens) {
  alignas(kCacheLine) float carried[kMostTokensPerTask * kPanels * kPanelRows];
  const int64_t panel_bytes = matrix.panel_bytes();
  std::array<Packed, kPanels> panels;
  for (int panel = 0; panel < kPanels; ++panel)
    panels[panel] = {data + panel * panel_bytes, matrix.format.levels};
  const int slice_blocks = round_up(ceil_div(matrix.blocks, ceil_div(matrix.blocks, kSliceBlocks / kPanels)),
                                    Packed::kBlocksPerSum);
  for (int first = 0; first < matrix.blocks; first += slice_blocks) {
    const int end = std::min(first + slice_blocks, matrix.blocks);
    const bool is_last = end == matrix.blocks;
    const Int8Tile tile = {whole.input + first,
                           whole.stride,
                           end - first,
                           first > 0 ? carried : nullptr,
                           is_last ? whole.out : FloatRows{carried, kPanels * kPanelRows},
                           is_last ? whole.second_out : kPanelRows,
                           is_last && whole.accumulate};
    const int64_t next = is_last ? kPanels * panel_bytes : int64_t{end} * Packed::kFormat.block_bytes();
    multiply_int8_slice<Packed, kPanels>(panels, tile, tokens, {address_of(data) + next, 0, panel_bytes});
  }
}

template <typename Packed>
void multiply_int8_panels(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                          const PanelOutputs& to) {
  const uint8_t* data = matrix.panel(panel);
  Int8Tile tile = {input.quantized, input.blocks, matrix.blocks, nullptr, to.rows, to.second, to.accumulate};
  if constexpr (kTakesPairs) {
    if (to.panels == 2 && tokens > kInt8TileTokens)
      return multiply_int8_slices<Packed, 2>(matrix, data, tile, tokens);
  }
  for (int done = 0; done < to.panels; ++done, data += matrix.panel_bytes(), tile.out.data += to.second) {
    constexpr int kVectors = std::min(kPanelVectors, 4);
    if (tokens > 1) multiply_int8_slices<Packed, 1>(matrix, data, tile, tokens);
    for (int row = 0; tokens == 1 && row < kPanelRows; row += kVectors * kLanes)
      multiply_int8_tile<kVectors, 1>(Packed{data, matrix.format.levels}, tile, row, Lookahead<1>{});
  }
}

template <typename Dot, WeightFormat kType, bool kOffsets = false, int kBodies = 1>
inline constexpr auto kProductOf = multiply_int8_panels<PackedPanel<Dot, kType, kOffsets, kBodies>>;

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
  // NOLINTBEGIN(misc-redundant-expression): on most instruction sets the two dots are one
  if (format.bodies == 1) return format.norm_limited ? kProductOf<NarrowDot, q8> : kProductOf<WideDot, q8>;
  return format.norm_limited ? kProductOf<NarrowDot, q8, false, kMostRotatedBlocks>
                             : kProductOf<WideDot, q8, false, kMostRotatedBlocks>;
  // NOLINTEND(misc-redundant-expression)
}

inline void multiply_int8(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                          const PanelOutputs& to) {
  int8_product_for(matrix.format)(matrix, panel, input, tokens, to);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
