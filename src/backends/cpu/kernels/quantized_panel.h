// Two ways to read a panel of quantized weights: as it is packed, or from a slice that was unpacked into L1.
// Both give the same bytes and factors.
#pragma once

#include "backends/cpu/kernels/isa.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Columns that a 32-bit lane holds.
inline constexpr int kGroupColumns = 4;
inline constexpr int kBlockGroups = kBlockColumns / kGroupColumns;
inline constexpr int kGroupBytes = kPanelRows * kGroupColumns;

/// A group of columns from a plane of kBits bits, moved up by kShift.
template <int kBits, int kShift = 0>
HWY_INLINE Ints plane_codes(const uint8_t* plane, int group) {
  const Ints stored = load_ints(plane + group * kBits / 8 * kGroupBytes);
  const int down = group * kBits % 8 - kShift;
  const Ints moved = down > 0   ? hn::ShiftRightSame(stored, down)
                     : down < 0 ? hn::ShiftLeftSame(stored, -down)
                                : stored;
  return moved & hn::Set(kInts, (((1 << kBits) - 1) << kShift) * 0x01010101);
}

HWY_INLINE Ints load_signed_bytes(const uint8_t* from) {
  return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<int8_t, IntTag>(), reinterpret_cast<const int8_t*>(from)));
}

/// What turns a run's integer sums into floats, for a vector of rows.
struct RunFactors {
  Floats scales;
  Floats bases;  ///< -kRounder * scales. Exact, since a scale has at most 19 bits
  Floats offsets;
};

template <typename DotType, WeightFormat kType, bool kOffsets = false, int kBodies = 1>
struct PackedPanel {
  using Dot = DotType;
  static constexpr bool kIsPacked = true;
  static constexpr MatrixFormat kFormat = {.type = kType, .has_offsets = kOffsets, .bodies = kBodies};
  static constexpr int kRuns = runs_of(kType);
  static constexpr int kBlocksPerSum = kType == WeightFormat::q8 && !kNarrowSums ? kBodies : 1;

  const uint8_t* data;
  const int8_t* levels;

  /// The bytes that multiply a group of columns, for a vector of rows.
  HWY_INLINE Ints weights(int64_t block, int group, int row) const {
    constexpr int kLow = low_bits_of(kType);
    const uint8_t* codes = body(block) + kFormat.step_bytes() + row * kGroupColumns;
    if constexpr (kType == WeightFormat::q8) {
      return Dot::q8_codes(load_ints(codes + group * kGroupBytes));
    } else if constexpr (kType == WeightFormat::q4_levels) {
      const Ints biased = hn::LoadDup128(kInts, reinterpret_cast<const int32_t*>(levels)) ^
                          hn::Set(kInts, static_cast<int32_t>(0x80808080));
      return Dot::q8_codes(hn::TableLookupBytes(biased, plane_codes<4>(codes, group)));
    } else if constexpr (kLow == bits_of(kType)) {
      return plane_codes<kLow>(codes, group);
    } else {
      return plane_codes<kLow>(codes, group) |
             plane_codes<bits_of(kType) - kLow, kLow>(codes + kLow * kGroupBytes, group);
    }
  }

  HWY_INLINE RunFactors factors(int64_t block, int run, int row) const {
    const uint8_t* header = data + (block & -kBodies) * kFormat.block_bytes() + row * 2;
    Floats scales = load_as<hwy::float16_t>(header);
    Floats offsets = kOffsets ? load_as<hwy::float16_t>(header + kScaleBytes) : splat(0);
    if constexpr (has_steps(kType)) {
      const uint8_t* bytes = body(block) + run * kPanelRows + row;
      const Ints steps = load_signed_bytes(bytes);
      const Ints nibble = hn::Set(kInts, 15);
      scales *= hn::ConvertTo(kFloats, kType == WeightFormat::q2 ? steps & nibble : steps);
      offsets *= hn::ConvertTo(
          kFloats, kRuns == 2 ? hn::ShiftRight<4>(steps) & nibble : load_signed_bytes(bytes + kPanelRows));
    }
    return {scales, scales * splat(-kRounder), offsets};
  }

  /// MatrixFormat::body_at, without a signed division.
  HWY_INLINE const uint8_t* body(int64_t block) const {
    return data + block * kFormat.body_bytes() +
           ((block >> std::countr_zero(unsigned{kBodies})) + 1) * kFormat.header_bytes();
  }
};

/// With their factors they fill two thirds of an L1 cache of 48 KB.
inline constexpr int kSliceBlocks = 24;

/// The first blocks of a panel, unpacked once for many tokens. 8-bit codes are read where they are.
template <typename Packed>
struct UnpackedSlice {
  using Dot = typename Packed::Dot;
  static constexpr bool kIsPacked = false;
  static constexpr MatrixFormat kFormat = Packed::kFormat;
  static constexpr int kBlocksPerSum = Packed::kBlocksPerSum;
  static constexpr int kRuns = Packed::kRuns;
  static constexpr bool kHoldsCodes = kFormat.type != WeightFormat::q8;

  Packed packed;
  Ints codes[kHoldsCodes ? kSliceBlocks : 1][kBlockGroups][kPanelVectors];
  Floats floats[kSliceBlocks][kRuns][kFormat.has_offsets ? 3 : 2][kPanelVectors];

  HWY_INLINE void unpack(const Packed& from, int block) {
    for (int v = 0; v < kPanelVectors; ++v) {
      if constexpr (kHoldsCodes) {
        Ints groups[kBlockGroups];  // all are loaded before a store could alias them
        STRIDEWISE_UNROLL
        for (int group = 0; group < kBlockGroups; ++group)
          groups[group] = from.weights(block, group, v * kLanes);
        STRIDEWISE_UNROLL
        for (int group = 0; group < kBlockGroups; ++group) codes[block][group][v] = groups[group];
      }
      STRIDEWISE_UNROLL
      for (int run = 0; run < kRuns; ++run) {
        const RunFactors own = from.factors(block, run, v * kLanes);
        floats[block][run][0][v] = own.scales;
        floats[block][run][1][v] = own.bases;
        if constexpr (kFormat.has_offsets) floats[block][run][2][v] = own.offsets;
      }
    }
  }

  HWY_INLINE Ints weights(int64_t block, int group, int row) const {
    if constexpr (!kHoldsCodes) return packed.weights(block, group, row);
    return load_ints(reinterpret_cast<const uint8_t*>(codes[block][group]) + row * kGroupColumns);
  }

  HWY_INLINE RunFactors factors(int64_t block, int run, int row) const {
    const auto part = [&](int index) HWY_ATTR {
      return load(reinterpret_cast<const float*>(floats[block][run][index]) + row);
    };
    return {part(0), part(1), kFormat.has_offsets ? part(2) : splat(0)};
  }
};

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
