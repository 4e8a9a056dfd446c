#include "backends/cpu/chunk.h"

namespace stridewise::cpu {

Activations input_from(const Chunk& chunk, FloatRows rows, int width, const NormWeights& norm, float epsilon,
                       const Activations& room, std::initializer_list<const Linear*> readers) {
  const Runtime& runtime = chunk.runtime;
  const Activations input = input_for(runtime, room, readers);
  for_each_token(runtime, chunk.tokens, [&](int token, float* scratch) {
    if (norm.weight == nullptr) return set_input(runtime, rows.row(token), width, input, token);
    runtime.kernels.normalize(rows.row(token), norm, epsilon, width, scratch);
    set_input(runtime, scratch, width, input, token);
  });
  return input;
}

Activations normed_input(const Chunk& chunk, Role norm, std::initializer_list<const Linear*> readers) {
  const Architecture& architecture = chunk.runtime.architecture;
  const TraceScope scope(chunk.runtime, "norm");
  return input_from(chunk, chunk.residual(), architecture.width, chunk.weights.vector(norm),
                    architecture.norm_epsilon, chunk.buffers.layer_input, readers);
}

void add_normed(const Chunk& chunk, FloatRows rows, Role norm, float factor, FloatRows out) {
  const Runtime& runtime = chunk.runtime;
  const Architecture& architecture = runtime.architecture;
  const NormWeights& weights = chunk.weights.vector(norm);
  const TraceScope scope(runtime, "norm");
  for_each_token(runtime, chunk.tokens, [&](int token, float*) {
    float* row = rows.row(token);
    if (weights.weight != nullptr)
      runtime.kernels.normalize(row, weights, architecture.norm_epsilon, architecture.width, row);
    runtime.kernels.add_scaled(out.row(token), row, factor, architecture.width);
  });
}

}  // namespace stridewise::cpu
