// A whole model in plain loops, with full attention and no cache: the oracle of the engine tests.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/kernels/plain.h"
#include "model/weight_source.h"

namespace stridewise::cpu::plain {

/// Logits after each token.
std::vector<Vector> run_model(const Architecture& architecture, const WeightSource& source,
                              std::span<const int32_t> tokens);

}  // namespace stridewise::cpu::plain
