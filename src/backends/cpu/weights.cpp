#include "backends/cpu/weights.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/packing.h"
#include "base/error.h"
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

// Projections share their quantized inputs, so they must agree. The output matrix has an input of its own.
void rotate_all_or_none(std::vector<std::pair<TensorId, MatrixPlan>>& plans) {
  const bool all = std::ranges::all_of(plans, [](const auto& planned) {
    const MatrixFormat& format = planned.second.format;
    return !is_projection(planned.first) || !format.integer || format.rotated;
  });
  for (auto& [id, plan] : plans) plan.format.rotated &= all || !is_projection(id);
}

PackedMatrix sized_matrix(TensorShape shape, const MatrixFormat& format) {
  return {.format = format,
          .panels = static_cast<int>(ceil_div<int64_t>(shape.rows, kPanelRows)),
          .blocks = static_cast<int>(ceil_div<int64_t>(shape.columns, kBlockColumns))};
}

// A gate's panels alternate with its up matrix's, so that the task which reads one of each makes one stream.
void take_matrices(Arena& arena, const Architecture& architecture, Weights& weights) {
  for (const auto& [id, plan] : weights.plans)
    linear_of(weights, id)->matrix = sized_matrix(shape_of(architecture, id), plan.format);
  for (const auto& [id, plan] : weights.plans) {
    if (id.role == Role::gate) continue;
    PackedMatrix& matrix = linear_of(weights, id)->matrix;
    PackedMatrix* gate = id.role == Role::up && architecture.gated_mlp
                             ? &weights.layers[id.layer].experts[id.expert].gate.matrix
                             : nullptr;
    matrix.gap = gate != nullptr ? gate->panel_bytes() : 0;
    matrix.data = arena.take<uint8_t>({matrix.panels, matrix.gap + matrix.panel_bytes()});
    if (gate == nullptr || matrix.data == nullptr) continue;
    gate->data = matrix.data;
    gate->gap = matrix.panel_bytes();
    matrix.data += matrix.gap;
  }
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
  rotate_all_or_none(weights.plans);
  const int64_t bytes = bytes_needed([&](Arena& arena) {
    for (const TensorId& id : vectors) take_vector(arena, shape_of(architecture, id));
    take_matrices(arena, architecture, weights);
  });
  weights.memory = Arena(bytes, settings.huge_pages);

  for (const TensorId& id : vectors) {
    float* values = take_vector(weights.memory, shape_of(architecture, id));
    source.read_rows(id, 0, 1, values);
    if (!std::all_of(values, values + shape_of(architecture, id).columns,
                     [](float x) { return std::isfinite(x); })) {
      throw InputError("the {} tensor holds NaN or infinity; fetch the model again", tensor_text(id));
    }
    vector_of(weights, id) = values;
  }
  take_matrices(weights.memory, architecture, weights);
  int64_t packed_bytes = 0;
  Progress progress("loading weights", static_cast<double>(bytes));
  std::vector<PackingScratch> scratch(pool.threads());
  for (const auto& planned : weights.plans) {
    const TensorId& id = planned.first;
    const TensorShape shape = shape_of(architecture, id);
    const PackedMatrix& matrix = linear_of(weights, id)->matrix;
    const TensorToPack tensor = {source, id, shape, planned.second, matrix};
    pool.run(matrix.panels,
             [&](int panel, int thread) { pack_panel(kernels, tensor, panel, scratch[thread]); });
    packed_bytes += matrix.panels * matrix.panel_bytes();
    progress.update(static_cast<double>(packed_bytes));
  }
  if (architecture.tied_output) weights.output = weights.embedding;
  return weights;
}

}  // namespace stridewise::cpu
