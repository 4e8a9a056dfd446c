// What the model families have in common whichever file describes them.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/architecture.h"

namespace stridewise {

/// A size, and the name under which its source states it.
struct NamedSize {
  std::string_view name;
  int64_t value = 0;
};

struct StatedShape {
  NamedSize layers;
  NamedSize width;
  NamedSize query_heads;
  NamedSize kv_heads;
  NamedSize head_dim;  ///< 0 for width / query_heads
  NamedSize mlp_width;
  NamedSize vocab;
  NamedSize experts = {"experts", 1};
  NamedSize experts_per_token = {"experts per token", 1};
};

inline constexpr int kMostPositions = 1 << 30;

/// `size` as an int. `source` names the file in the error if it lies outside the range.
int checked_size(const NamedSize& size, int least, int most, std::string_view source);

/// `value` as a float, which must be finite and above 0.
float checked_positive(std::string_view name, double value, std::string_view source);

/// Checks the shape and adds what the family fixes: norms, activation, biases and scales. `family` is
/// transformers' `model_type`. The limits on the sizes keep every count of bytes within 64 bits.
Architecture family_architecture(std::string_view family, const StatedShape& shape, std::string_view source);

/// Gemma 2's pattern: a window on layers 0, 2, 4 and so on.
std::vector<int> alternating_windows(int layers, int window);

/// Gemma 2 27B divides its scores by the root of this, where the other sizes use the head's size.
inline int gemma2_27b_query_scalar(const Architecture& model) { return model.width / model.query_heads; }

float inverse_root(double value);

}  // namespace stridewise
