// A whole model in plain loops, with full attention and no cache: the oracle of the engine tests.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backends/cpu/kernels/plain.h"
#include "model/weight_source.h"

namespace stridewise::cpu::plain {

/// Where a test puts the rounding of a quantized model. Each changes its argument.
struct Rounding {
  std::function<void(const TensorId&, Vector&)> weight_row;
  std::function<void(const TensorId&, Vector&)> input;  ///< of that matrix
  /// All heads of one token's key or value, as the tokens from `prompt_length` on see them.
  std::function<void(Role, Vector&)> cached;
  size_t prompt_length = 0;
};

/// Logits after each token.
std::vector<Vector> run_model(const Architecture& architecture, const WeightSource& source,
                              std::span<const int32_t> tokens, const Rounding& rounding = {});

}  // namespace stridewise::cpu::plain
