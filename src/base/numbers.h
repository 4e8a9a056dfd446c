// Integer helpers, and scalar conversions to and from the two 16-bit float types.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>

namespace stridewise {

template <typename T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// A product of sizes. It stops at 2^58, more than any memory, so that a few of them can still be added.
constexpr int64_t saturating_product(std::initializer_list<int64_t> factors) {
  constexpr int64_t kLimit = int64_t{1} << 58;
  int64_t product = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product) || product > kLimit) product = kLimit;
  }
  return product;
}

/// SplitMix64's finalizer: well-mixed bits from a counter.
constexpr uint64_t mix_bits(uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Rounds to nearest, ties to even.
inline uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FC0;
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

inline constexpr float kLargestF16 = 65504.0F;

inline float f16_to_float(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = bits & 0x7FFFU;
  uint32_t magnitude = (rest << 13) + (112U << 23);  // the exponent's bias moves from 15 to 127
  if (rest >= 0x7C00) magnitude |= 0x7F800000;
  if (rest < 0x400) magnitude = std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F);
  return std::bit_cast<float>(sign | magnitude);
}

/// Rounds to nearest, ties to even; values past the range become infinite.
inline uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  uint32_t rest = 0;
  if (magnitude >= (143U << 23)) {
    rest = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
  } else if (magnitude < (113U << 23)) {  // subnormal: adding 0.5 rounds it to a multiple of 2^-24
    rest = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else {
    rest = (magnitude - (112U << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  }
  return static_cast<uint16_t>(((bits >> 16) & 0x8000) | rest);
}

}  // namespace stridewise
