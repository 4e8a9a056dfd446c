// Where a back end reads its weights from: a file of any format, or a random generator.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "model/tensors.h"

namespace stridewise {

enum class ElementType { f32, f16, bf16, q8_0, q4_0, q4_1, q5_0, q5_1, q4_k, q5_k, q6_k };

std::string_view type_name(ElementType type);  ///< "bf16", "q4_k"

/// From NumPy's name, as configs have it. Any other word gives f32.
constexpr ElementType float_type_named(std::string_view name) {
  return name == "bfloat16" ? ElementType::bf16 : name == "float16" ? ElementType::f16 : ElementType::f32;
}

constexpr bool is_float(ElementType type) {
  return type == ElementType::f32 || type == ElementType::f16 || type == ElementType::bf16;
}

constexpr bool has_offsets(ElementType type) {
  return type == ElementType::q4_1 || type == ElementType::q5_1 || type == ElementType::q4_k ||
         type == ElementType::q5_k;
}

/// 32 neighbours in a row of a quantized matrix: weight i is scale * codes[i] + offset.
/// Codes are centred: -8 to 7 for the 4-bit types, -16 to 15 for the 5-bit ones.
/// The offset is 0 for q8_0, q4_0 and q5_0.
struct WeightBlock {
  static constexpr int kSize = 32;
  float scale = 0;
  float offset = 0;
  std::array<int8_t, kSize> codes{};
};

/// Tensors come in one convention whatever the file's: the shapes of `shape_of`, RoPE pairing element i with
/// i + head_dim / 2, and norm weights that multiply as they are (Gemma's 1 is already added).
/// Rows are read piecemeal and from any thread, so that loading never holds a float copy of the model.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  virtual ElementType type(const TensorId& id) const = 0;

  /// Writes [count, columns] floats.
  virtual void read_rows(const TensorId& id, int64_t first, int64_t count, float* out) const = 0;

  /// Writes [count, columns / 32] blocks. For quantized types but q6_k, whose scales cover 16 weights.
  virtual void read_blocks(const TensorId& id, int64_t first, int64_t count, WeightBlock* out) const = 0;

  /// Random weights need no care in rounding, which makes a large model quick to load.
  virtual bool is_random() const { return false; }
};

}  // namespace stridewise
