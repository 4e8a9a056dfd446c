// Loops that find the machine's limits.
#pragma once

#include "backends/cpu/kernels/isa.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Reads `streams` equal parts of the memory side by side, in the way that the matrix kernels read.
inline float read_memory(const uint8_t* data, int64_t bytes, int streams) {
  constexpr int kPiece = 1024;
  const int64_t part = bytes / streams;
  Ints seen = hn::Zero(kInts);
  for (int64_t at = 0; at + kPiece <= part; at += kPiece) {
    for (int stream = 0; stream < streams; ++stream) {
      const uint8_t* piece = data + stream * part + at;
      lead_stream(piece, kPiece,
                  kPrefetchEveryLine && streams == 1);  // so the limit is the best of both ways
      for (int i = 0; i < kPiece; i += sizeof seen) seen ^= load_ints(piece + i);
    }
  }
  return static_cast<float>(hn::GetLane(hn::SumOfLanes(kInts, seen)));
}

inline float spin_float(int64_t rounds) {
  Floats chains[kPeakChains];
  STRIDEWISE_UNROLL
  for (int i = 0; i < kPeakChains; ++i) chains[i] = splat(static_cast<float>(rounds + i));
  for (int64_t round = 0; round < rounds; ++round) {
    STRIDEWISE_UNROLL
    for (Floats& chain : chains) chain = hn::MulAdd(chain, splat(0.5F), splat(1));
  }
  Floats total = splat(0);
  STRIDEWISE_UNROLL
  for (const Floats& chain : chains) total += chain;
  return sum_of(total);
}

inline float spin_int8(int64_t rounds) {
  Ints chains[kPeakChains];
  STRIDEWISE_UNROLL
  for (int i = 0; i < kPeakChains; ++i) chains[i] = hn::Set(kInts, i);
  // Each chain is its own weights, so no product can be hoisted. Zero activations keep the sums in range.
  const volatile int32_t zero = 0;
  const Ints inputs = hn::Set(kInts, zero);
  for (int64_t round = 0; round < rounds; ++round) {
    STRIDEWISE_UNROLL
    for (Ints& chain : chains) chain = NarrowDot::add(chain, chain, inputs);
  }
  Ints total = hn::Zero(kInts);
  STRIDEWISE_UNROLL
  for (const Ints& chain : chains) total += chain;
  return static_cast<float>(hn::GetLane(total));
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
