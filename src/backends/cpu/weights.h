// A model's weights as the kernels read them.
#pragma once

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

/// What the Architecture does not call for is left empty.
struct LayerWeights {
  NormWeights attention_norm;
  Linear query;
  Linear key;
  Linear value;
  NormWeights query_norm;
  NormWeights key_norm;
  Linear attention_out;
  NormWeights post_attention_norm;
  NormWeights mlp_norm;
  Linear router;
  std::vector<MlpWeights> experts;
  NormWeights post_mlp_norm;
};

struct Weights {
  Arena memory;
  Linear embedding;
  Linear positions;
  std::vector<LayerWeights> layers;
  NormWeights final_norm;
  Linear output;  ///< the embedding again, if they are tied

  std::vector<std::pair<TensorId, MatrixPlan>> plans;  ///< of every matrix
};

Weights load_weights(const Architecture& architecture, const WeightSource& source,
                     const WeightSettings& settings, const Kernels& kernels, ThreadPool& pool);

}  // namespace stridewise::cpu
