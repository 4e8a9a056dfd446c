// A model's weights as the kernels read them.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "backends/cpu/arena.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cpu/weight_plan.h"

namespace stridewise::cpu {

struct Linear {
  PackedMatrix matrix;
  const float* bias = nullptr;  ///< padded to whole panels
};

struct MlpWeights {
  Linear gate;
  Linear up;
  Linear down;
};

/// The tensors of a layer, or those outside all layers. What the Architecture does not call for is left
/// empty.
struct LayerWeights {
  std::array<Linear, kRoles> linears{};
  std::array<NormWeights, kRoles> vectors{};
  MlpWeights dense;
  std::vector<MlpWeights> experts;  ///< all in the same formats
  std::vector<Linear> key_up;       ///< by head
  std::vector<Linear> value_up;

  const Linear& operator[](Role role) const { return linears[static_cast<size_t>(role)]; }
  const NormWeights& vector(Role role) const { return vectors[static_cast<size_t>(role)]; }
};

struct Weights {
  Arena memory;
  LayerWeights outer;  ///< its output matrix is the embedding again, if they are tied
  std::vector<LayerWeights> layers;
  MatrixPlans plans;
};

Weights load_weights(const Architecture& architecture, const WeightSource& source,
                     const WeightSettings& settings, const Kernels& kernels, ThreadPool& pool);

}  // namespace stridewise::cpu
