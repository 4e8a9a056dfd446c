// Made-up weights, for timing a shape without its checkpoint.
#pragma once

#include <cstdint>
#include <memory>

#include "model/weight_source.h"

namespace stridewise {

/// Every tensor has the float type `type`, and its values are exact in that type. Matrices have a variance
/// of about 1 / inputs and norm weights are near 1. A value depends only on the seed and on its place.
std::unique_ptr<WeightSource> random_weights(const Architecture& architecture, ElementType type,
                                             uint64_t seed);

}  // namespace stridewise
