#include "backends/cpu/weights.h"

#include "backends/cpu/packing.h"
#include "base/numbers.h"
#include "base/progress.h"

namespace stridewise::cpu {
namespace {

// Null for a norm.
Linear* linear_of(Weights& weights, const TensorId& id) {
  LayerWeights& layer = weights.layers[id.layer];
  switch (id.role) {
    case Role::embedding: return &weights.embedding;
    case Role::positions: return &weights.positions;
    case Role::output: return &weights.output;
    case Role::query: return &layer.query;
    case Role::key: return &layer.key;
    case Role::value: return &layer.value;
    case Role::attention_out: return &layer.attention_out;
    case Role::router: return &layer.router;
    case Role::gate: return &layer.experts[id.expert].gate;
    case Role::up: return &layer.experts[id.expert].up;
    case Role::down: return &layer.experts[id.expert].down;
    default: return nullptr;
  }
}

NormWeights& norm_of(Weights& weights, const TensorId& id) {
  LayerWeights& layer = weights.layers[id.layer];
  switch (id.role) {
    case Role::attention_norm: return layer.attention_norm;
    case Role::query_norm: return layer.query_norm;
    case Role::key_norm: return layer.key_norm;
    case Role::post_attention_norm: return layer.post_attention_norm;
    case Role::mlp_norm: return layer.mlp_norm;
    case Role::post_mlp_norm: return layer.post_mlp_norm;
    default: return weights.final_norm;
  }
}

const float*& vector_of(Weights& weights, const TensorId& id) {
  if (Linear* linear = linear_of(weights, id)) return linear->bias;
  return id.bias ? norm_of(weights, id).bias : norm_of(weights, id).weight;
}

PackedMatrix take_matrix(Arena& arena, TensorShape shape, const MatrixFormat& format) {
  PackedMatrix matrix = {.format = format,
                         .panels = static_cast<int>(ceil_div<int64_t>(shape.rows, kPanelRows)),
                         .blocks = static_cast<int>(ceil_div<int64_t>(shape.columns, kBlockColumns))};
  matrix.data = arena.take<uint8_t>({matrix.panels, matrix.panel_bytes()});
  return matrix;
}

float* take_vector(Arena& arena, TensorShape shape) {
  return arena.take<float>({round_up<int64_t>(shape.columns, kPanelRows)});
}

}  // namespace

Weights load_weights(const Architecture& architecture, const WeightSource& source,
                     const WeightSettings& settings, const Kernels& kernels, ThreadPool& pool) {
  Weights weights;
  weights.layers.assign(architecture.layers, {.experts = std::vector<MlpWeights>(architecture.experts)});
  std::vector<TensorId> vectors;
  for (const TensorId& id : tensors_of(architecture)) {
    if (is_vector(id)) {
      vectors.push_back(id);
    } else {
      weights.plans.emplace_back(id, plan_matrix(id, source.type(id), settings, kernels.narrow_sums));
    }
  }
  const int64_t bytes = bytes_needed([&](Arena& arena) {
    for (const TensorId& id : vectors) take_vector(arena, shape_of(architecture, id));
    for (const auto& [id, plan] : weights.plans) take_matrix(arena, shape_of(architecture, id), plan.format);
  });
  weights.memory = Arena(bytes, settings.huge_pages);

  for (const TensorId& id : vectors) {
    float* values = take_vector(weights.memory, shape_of(architecture, id));
    source.read_rows(id, 0, 1, values);
    vector_of(weights, id) = values;
  }
  Progress progress("loading weights", static_cast<double>(bytes));
  std::vector<PackingScratch> scratch(pool.threads());
  for (const auto& planned : weights.plans) {
    const TensorId& id = planned.first;
    const TensorShape shape = shape_of(architecture, id);
    const PackedMatrix matrix = take_matrix(weights.memory, shape, planned.second.format);
    pool.run(matrix.panels, [&](int panel, int thread) {
      pack_panel(kernels, source, id, shape, planned.second, matrix, panel, scratch[thread]);
    });
    linear_of(weights, id)->matrix = matrix;
    progress.update(static_cast<double>(weights.memory.used()));
  }
  if (architecture.tied_output) weights.output = weights.embedding;
  return weights;
}

}  // namespace stridewise::cpu
