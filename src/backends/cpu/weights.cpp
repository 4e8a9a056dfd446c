#include "backends/cpu/weights.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/node_shares.h"
#include "backends/cpu/packing.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/progress.h"

namespace stridewise::cpu {
namespace {

LayerWeights& holder_of(Weights& weights, const TensorId& id) {
  return is_in_layer(id.role) ? weights.layers[id.layer] : weights.outer;
}

Linear& linear_of(Weights& weights, const TensorId& id) {
  LayerWeights& layer = holder_of(weights, id);
  switch (id.role) {
    case Role::gate: return layer.dense.gate;
    case Role::up: return layer.dense.up;
    case Role::down: return layer.dense.down;
    case Role::expert_gate: return layer.experts[id.part].gate;
    case Role::expert_up: return layer.experts[id.part].up;
    case Role::expert_down: return layer.experts[id.part].down;
    case Role::key_up: return layer.key_up[id.part];
    case Role::value_up: return layer.value_up[id.part];
    default: return layer.linears[static_cast<size_t>(id.role)];
  }
}

const float*& vector_of(Weights& weights, const TensorId& id) {
  if (!is_vector({id.role})) return linear_of(weights, id).bias;
  NormWeights& vector = holder_of(weights, id).vectors[static_cast<size_t>(id.role)];
  return id.bias ? vector.bias : vector.weight;
}

PackedMatrix sized_matrix(TensorShape shape, const MatrixFormat& format) {
  return {.format = format,
          .panels = static_cast<int>(ceil_div<int64_t>(shape.rows, kPanelRows)),
          .blocks = static_cast<int>(ceil_div<int64_t>(shape.columns, kBlockColumns))};
}

// A gate's panels alternate with its up matrix's, so that the task which reads one of each makes one stream.
void take_matrices(Arena& arena, const Architecture& architecture, Weights& weights) {
  for (const auto& [id, plan] : weights.plans)
    linear_of(weights, id).matrix = sized_matrix(shape_of(architecture, id), plan.format);
  for (const auto& [id, plan] : weights.plans) {
    if (plan.format != linear_of(weights, {id.role, id.layer}).matrix.format)
      throw InputError("{} has another type than the first of its layer, which is not supported",
                       tensor_text(id));
    if (id.role == Role::gate || id.role == Role::expert_gate) continue;
    PackedMatrix& matrix = linear_of(weights, id).matrix;
    const bool has_gate = architecture.gated_mlp && (id.role == Role::up || id.role == Role::expert_up);
    PackedMatrix* gate =
        has_gate
            ? &linear_of(weights, {id.role == Role::up ? Role::gate : Role::expert_gate, id.layer, id.part})
                   .matrix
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
  return arena.take<float>({round_up<int64_t>(shape.rows * shape.columns, kPanelRows)});
}

}  // namespace

Weights load_weights(const Architecture& architecture, const WeightSource& source,
                     const WeightSettings& settings, const Kernels& kernels, ThreadPool& pool) {
  Weights weights;
  for (int layer = 0; layer < architecture.depth(); ++layer) {
    const std::vector<Linear> by_head(
        architecture.layers[layer].latent.rank > 0 ? parts_of(architecture, {Role::key_up, layer}) : 0);
    weights.layers.push_back({.experts = std::vector<MlpWeights>(architecture.layers[layer].experts.count),
                              .key_up = by_head,
                              .value_up = by_head});
  }
  std::vector<TensorId> vectors;
  std::ranges::copy_if(tensors_of(architecture), std::back_inserter(vectors),
                       [](const TensorId& id) { return is_vector(id); });
  weights.plans = plan_matrices(
      architecture, [&](const TensorId& id) { return source.type(id); }, settings, kernels.narrow_sums);
  const int64_t bytes = bytes_needed([&](Arena& arena) {
    for (const TensorId& id : vectors) take_vector(arena, shape_of(architecture, id));
    take_matrices(arena, architecture, weights);
  });
  weights.memory = Arena(bytes, settings.huge_pages);

  for (const TensorId& id : vectors) {
    const TensorShape shape = shape_of(architecture, id);
    float* values = take_vector(weights.memory, shape);
    source.read_rows(id, 0, shape.rows, values);
    if (!std::all_of(values, values + shape.rows * shape.columns, [](float x) { return std::isfinite(x); })) {
      throw InputError("the {} tensor holds NaN or infinity; fetch the model again", tensor_text(id));
    }
    vector_of(weights, id) = values;
  }
  take_matrices(weights.memory, architecture, weights);
  std::vector<PackedMatrix> matrices;
  for (const auto& [id, plan] : weights.plans) matrices.push_back(linear_of(weights, id).matrix);
  place_on_nodes(pool.placement(), matrices, settings.huge_pages ? kHugePageBytes : kPageBytes);
  int64_t packed_bytes = 0;
  Progress progress("loading weights", static_cast<double>(bytes));
  std::vector<PackingScratch> scratch(pool.threads());
  for (const auto& planned : weights.plans) {
    const TensorId& id = planned.first;
    const TensorShape shape = shape_of(architecture, id);
    const PackedMatrix& matrix = linear_of(weights, id).matrix;
    const TensorToPack tensor = {source, id, shape, planned.second, matrix};
    pool.run(matrix.panels,
             [&](int panel, int thread) { pack_panel(kernels, tensor, panel, scratch[thread]); });
    packed_bytes += matrix.panels * matrix.panel_bytes();
    progress.update(static_cast<double>(packed_bytes));
  }
  if (architecture.tied_output) linear_of(weights, {Role::output}) = weights.outer[Role::embedding];
  return weights;
}

}  // namespace stridewise::cpu
