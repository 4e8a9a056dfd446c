// Activations to 8 bits. A *unit* is the blocks that share a scale: one, or those that are rotated together.
// A vector's worth of units is taken at once, with a lane for each unit's scale and sums.
#pragma once

#include "backends/cpu/kernels/hadamard.h"
#include "backends/cpu/kernels/isa.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Each lane gets the sum over its half of the block: lanes 4k and 4k+1, or 4k+2 and 4k+3.
HWY_INLINE Floats sum_by_half(Floats value) {
  value += hn::Reverse2(kFloats, value);
  STRIDEWISE_UNROLL
  for (int distance = 4; distance < kLanes; distance *= 2) value += swap_lanes(kFloats, value, distance);
  return value;
}

inline constexpr int kBlockVectors = kBlockColumns / kLanes;

/// The largest lane is the least magnitude that may become code 127 in this block.
HWY_INLINE Floats full_scale(const Floats* values, ActivationLimit limit) {
  Floats largest = splat(1e-15F);  // below this the squares would underflow, and the norms be too small
  Floats squares = splat(0);
  STRIDEWISE_UNROLL
  for (int v = 0; v < kBlockVectors; ++v) {
    largest = hn::Max(largest, hn::Abs(values[v]));
    if (!kNarrowSums || limit == ActivationLimit::none) continue;
    largest = hn::Max(largest, hn::Abs(values[v] + hn::Reverse2(kFloats, values[v])));
    squares = hn::MulAdd(values[v], values[v], squares);
  }
  if (!kNarrowSums || limit != ActivationLimit::norms) return largest;
  return hn::Max(largest, hn::Sqrt(sum_by_half(squares)) * splat(127 / kLargestHalfNorm));
}

template <int kCount>
HWY_INLINE void rotate_unit(Floats (&values)[kCount]) {
  butterfly_vectors(values);
  STRIDEWISE_UNROLL
  for (Floats& value : values) {
    STRIDEWISE_UNROLL
    for (int distance = 1; distance < kLanes; distance *= 2) value = butterfly_lanes(value, distance);
  }
}

/// Units at fixed distances.
struct Units {
  FloatRows from;
  ActivationBlock* to;
  int64_t to_stride;
  int count;  ///< at most kLanes
};

/// Of one block of each unit, a lane for each.
struct CodeSums {
  Ints all;
  Ints first_run;
  Ints first_half;  ///< for narrow sums
};

/// Writes block `part` of each unit's codes. The sums are taken of the rounded floats' bits, and wrap.
template <int kUnitVectors>
HWY_INLINE CodeSums store_codes(const Units& units, const Floats (&values)[kLanes][kUnitVectors],
                                const float* factors, int part) {
  const hn::RebindToUnsigned<IntTag> words;
  const hn::Rebind<uint8_t, IntTag> bytes;
  using Words = hn::Vec<decltype(words)>;
  Words runs[kLanes];  // the whole block in the low 16 bits, its first run in the high ones
  Words halves[kLanes];
  STRIDEWISE_UNROLL
  for (int unit = 0; unit < kLanes; ++unit) runs[unit] = halves[unit] = hn::Zero(words);
  for (int unit = 0; unit < units.count; ++unit) {
    auto* codes = reinterpret_cast<uint8_t*>(units.to[unit * units.to_stride + part].codes.data());
    Words sum = hn::Zero(words);
    Words first_run = sum;
    STRIDEWISE_UNROLL
    for (int v = 0; v < kBlockVectors; ++v) {
      const Words rounded = hn::BitCast(
          words, hn::MulAdd(values[unit][part * kBlockVectors + v], splat(factors[unit]), splat(kRounder)));
      hn::StoreU(hn::TruncateTo(bytes, rounded), bytes, codes + v * kLanes);
      sum += rounded;
      if (v < kBlockVectors / 2) first_run = sum;
    }
    runs[unit] = sum + hn::ShiftLeft<16>(first_run);
    if (kNarrowSums)
      halves[unit] = hn::IfThenZeroElse(hn::TestBit(hn::Iota(words, 0), hn::Set(words, 2)), sum);
  }
  const auto add = [](Words a, Words b) HWY_ATTR { return a + b; };
  const auto low = [](Words sums)
                       HWY_ATTR { return hn::ShiftRight<16>(hn::BitCast(kInts, hn::ShiftLeft<16>(sums))); };
  const Words both = join_each(words, runs, add) - hn::Set(words, uint32_t{kBitsOfRounder} * kBlockColumns);
  return {low(both), hn::ShiftRight<16>(hn::BitCast(kInts, both - hn::BitCast(words, low(both)))),
          kNarrowSums ? low(join_each(words, halves, add)) : hn::Zero(kInts)};
}

HWY_INLINE Ints as_halves(Ints low, Ints high) {
  return (low & hn::Set(kInts, 0xFFFF)) | hn::ShiftLeft<16>(high);
}

/// What a narrow sum starts at, for weights whose bias is 2^kShift.
template <int kShift>
HWY_INLINE Ints narrow_start(const CodeSums& sums) {
  if (!kNarrowSums) return hn::Set(kInts, NarrowDot::kZero) - hn::ShiftLeft<kShift>(sums.all);
  return as_halves(hn::ShiftLeft<kShift>(hn::Neg(sums.first_half)),
                   hn::ShiftLeft<kShift>(sums.first_half - sums.all));
}

template <int kBlocks>
void quantize_units(const Units units, ActivationLimit limit, bool rotated) {
  Floats values[kLanes][kBlocks * kBlockVectors];
  Floats tops[kLanes];
  STRIDEWISE_UNROLL
  for (Floats& top : tops) top = splat(1);
  for (int unit = 0; unit < units.count; ++unit) {
    Floats own[kBlocks * kBlockVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kBlocks * kBlockVectors; ++v) own[v] = load(units.from.row(unit) + v * kLanes);
    if (rotated) rotate_unit(own);
    STRIDEWISE_UNROLL
    for (int v = 0; v < kBlocks * kBlockVectors; ++v) values[unit][v] = own[v];
    tops[unit] = hn::Max(full_scale(own, limit), full_scale(own + (kBlocks - 1) * kBlockVectors, limit));
  }
  const Floats top = join_each(kFloats, tops, [](Floats a, Floats b) HWY_ATTR { return hn::Max(a, b); });
  float factors[kLanes];
  float scales[kLanes];
  store(splat(127) / top, factors);
  store(top * splat((rotated ? rotation_scale(kBlocks) : 1.0F) / 127), scales);

  Ints later = hn::Zero(kInts);  // the codes of later blocks in the same integer sum
  for (int part = kBlocks - 1; part >= 0; --part) {
    const CodeSums sums = store_codes(units, values, factors, part);
    later = kNarrowSums ? sums.all : later + sums.all;
    float code_sums[kLanes];
    int32_t starts[3][kLanes];
    std::array<int16_t, 2> run_sums[kLanes];
    store(hn::ConvertTo(kFloats, sums.all), code_sums);
    hn::StoreU(hn::Set(kInts, WideDot::kZero) - hn::ShiftLeft<7>(later), kInts, starts[0]);
    hn::StoreU(narrow_start<7>(sums), kInts, starts[1]);
    hn::StoreU(narrow_start<3>(sums), kInts, starts[2]);
    hn::StoreU(as_halves(sums.first_run, sums.all - sums.first_run), kInts,
               reinterpret_cast<int32_t*>(run_sums));
    for (int unit = 0; unit < units.count; ++unit) {
      ActivationBlock& block = units.to[unit * units.to_stride + part];
      block.scale = scales[unit];
      block.code_sum = code_sums[unit];
      block.q8_start = starts[0][unit];
      if (kNarrowSums) block.narrow_q8_start = starts[1][unit];
      block.narrow_q4_start = starts[2][unit];
      block.run_sums = run_sums[unit];
    }
  }
}

inline void store_activations(FloatRows values, int tokens, int first_block, int count,
                              const Activations& into) {
  for (int token = 0; into.floats != nullptr && token < tokens; ++token) {
    std::copy_n(values.row(token), count * kBlockColumns,
                into.from_token(token).floats + first_block * kBlockColumns);
  }
  if (into.quantized == nullptr) return;
  const int blocks = std::max(into.rotated_blocks, 1);
  const auto quantize = [&](FloatRows from, ActivationBlock* to, int64_t to_stride, int units) {
    for (int first = 0; first < units; first += kLanes) {
      (blocks == 1 ? quantize_units<1>
                   : quantize_units<kMostRotatedBlocks>)({from.from_row(first), to + first * to_stride,
                                                          to_stride, std::min(kLanes, units - first)},
                                                         into.limit, into.rotated_blocks > 0);
    }
  };
  if (count == blocks) return quantize(values, into.quantized + first_block, into.blocks, tokens);
  for (int token = 0; token < tokens; ++token) {
    quantize({values.row(token), int64_t{blocks} * kBlockColumns},
             into.from_token(token).quantized + first_block, blocks, count / blocks);
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
