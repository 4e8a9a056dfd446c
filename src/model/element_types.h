// The types in which files hold weights.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace stridewise {

// clang-format off
enum class ElementType {
  f32, f16, bf16,
  q8_0, q4_0, q4_1, q5_0, q5_1, q2_k, q3_k, q4_k, q5_k, q6_k, iq4_nl, iq4_xs, iq3_s, mxfp4,
  int4_g32, int4_g128,  // AWQ's and GPTQ's, where a multiple of so many neighbours share a scale and a zero
  fp8,
  recoded,  // any other that can be read only as floats, and is held at 8 bits
  // These can be sized, and not read.
  iq1_s, iq1_m, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, tq1_0, tq2_0, q1_0, q2_0, q8_1, q8_k, nvfp4, f8_e4m3, nf4,
};
// clang-format on

std::string_view type_name(ElementType type);  ///< "bf16", "q4_k"
std::optional<ElementType> type_named(std::string_view name);

/// From NumPy's name, as configs have it. Any other word gives f32.
constexpr ElementType float_type_named(std::string_view name) {
  return name == "bfloat16" ? ElementType::bf16 : name == "float16" ? ElementType::f16 : ElementType::f32;
}

constexpr bool is_float(ElementType type) { return type <= ElementType::bf16; }
constexpr bool has_blocks(ElementType type) { return !is_float(type) && type < ElementType::fp8; }
constexpr bool is_readable(ElementType type) { return type <= ElementType::recoded; }

/// A type stores `values` neighbours of a row in `bytes` bytes.
struct Packing {
  int values = 1;
  int bytes = 0;

  int64_t bytes_for(int64_t count) const { return count / values * bytes; }
};

Packing packing_of(ElementType type);

/// The bytes of a tensor; a shape too large for any file gives a size too large for any file.
int64_t stored_bytes(ElementType type, std::span<const int64_t> shape);

/// 32 neighbours in a row of a quantized matrix. With h = i / 16, weight i is
///   scale * steps[h] * (codes[i], or its level) + offset * lifts[h]
struct WeightBlock {
  static constexpr int kSize = 32;

  float scale = 0;
  float offset = 0;
  std::array<int8_t, kSize> codes{};
  std::array<int8_t, 2> steps = {1, 1};
  std::array<int8_t, 2> lifts = {1, 1};
};

/// What of a WeightBlock a type uses.
struct BlockForm {
  int bits = 0;
  bool has_offsets = false;
  int steps = 0;                   ///< in a block: with one, both halves have the same step and lift
  int blocks_per_scale = 1;        ///< so many in a row have the same scale and offset
  const int8_t* levels = nullptr;  ///< for the codes from -8 on

  /// Codes are centred, as -8 to 7 for 4 bits, unless the offsets have lifts.
  int lowest_code() const { return has_offsets && steps > 0 ? 0 : -(1 << (bits - 1)); }
};

BlockForm block_form(ElementType type);

void dequantize(const BlockForm& form, const WeightBlock& block, float* out);

}  // namespace stridewise
