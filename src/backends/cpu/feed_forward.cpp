// The part of a layer that treats each token by itself.
#include <cmath>

#include "backends/cpu/chunk.h"

namespace stridewise::cpu {
namespace {

void run_dense(const Chunk& chunk, const Activations& input, FloatRows out, bool accumulate) {
  const Runtime& runtime = chunk.runtime;
  const MlpWeights& mlp = chunk.weights.dense;
  const Activations hidden = input_for(runtime, chunk.buffers.hidden, {&mlp.down});
  {
    const TraceScope scope(runtime, "mlp_in");
    expand(runtime, mlp, input, chunk.tokens, hidden);
  }
  const TraceScope scope(runtime, "mlp_out");
  project(runtime, hidden, chunk.tokens, {{mlp.down, out, accumulate}});
}

// All parts read one input, so `out` may be the residual.
void add_dense_and_experts(const Chunk& chunk, FloatRows out) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  const LayerWeights& weights = chunk.weights;
  const MlpWeights& expert = weights.experts.empty() ? weights.dense : weights.experts.front();
  const Activations input = normed_input(chunk, Role::mlp_norm,
                                         {&weights.dense.gate, &weights.dense.up, &expert.gate, &expert.up,
                                          &weights[Role::router], &weights[Role::dense_gate]});
  if (weights[Role::dense_gate].matrix.data != nullptr) {
    run_dense(chunk, input, buffers.twig, false);
    project(runtime, input, chunk.tokens, {{weights[Role::dense_gate], buffers.gates}});
    for_each_token(runtime, chunk.tokens, [&](int token, float*) {
      const float share = 1 / (1 + std::exp(-*buffers.gates.row(token)));
      runtime.kernels.add_scaled(out.row(token), buffers.twig.row(token), share, runtime.architecture.width);
    });
  } else if (runtime.spec().mlp_width > 0) {
    run_dense(chunk, input, out, true);
  }
  if (weights.experts.empty()) return;
  route_tokens(runtime, weights, input, chunk.tokens, buffers.experts);
  add_experts(runtime, weights, input, chunk.tokens, buffers.experts, out);
}

// Each part norms the residual for itself, so `out` is a branch.
void add_parts_with_own_norms(const Chunk& chunk, FloatRows out) {
  const Runtime& runtime = chunk.runtime;
  const LayerWeights& weights = chunk.weights;
  const FloatRows twig = chunk.buffers.twig;
  run_dense(chunk, normed_input(chunk, Role::mlp_norm, {&weights.dense.gate, &weights.dense.up}), twig,
            false);
  add_normed(chunk, twig, Role::post_dense_norm, 1, out);

  route_tokens(runtime, weights, normed_input(chunk, Role::router_norm, {&weights[Role::router]}),
               chunk.tokens, chunk.buffers.experts);
  std::fill_n(twig.data, chunk.tokens * twig.stride, 0.0F);
  const MlpWeights& expert = weights.experts.front();
  add_experts(runtime, weights, normed_input(chunk, Role::expert_norm, {&expert.gate, &expert.up}),
              chunk.tokens, chunk.buffers.experts, twig);
  add_normed(chunk, twig, Role::post_expert_norm, 1, out);
}

void add_side_input(const Chunk& chunk, FloatRows out) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  const Architecture& architecture = runtime.architecture;
  const TraceScope scope(runtime, "side_input");
  const Linear& gate = chunk.weights[Role::side_gate];
  const Linear& back = chunk.weights[Role::side_out];
  project(runtime,
          input_from(chunk, chunk.residual(), architecture.width, {}, 0, buffers.layer_input, {&gate}),
          chunk.tokens, {{gate, buffers.gates}});
  const FloatRows inputs =
      buffers.side_inputs.from_row(chunk.first).from_column(runtime.layer * architecture.side_width);
  const Activations hidden = input_for(runtime, buffers.hidden, {&back});
  for_each_token(runtime, chunk.tokens, [&](int token, float*) {
    runtime.kernels.activate(architecture.activation, buffers.gates.row(token), inputs.row(token),
                             architecture.side_width);
    set_input(runtime, buffers.gates.row(token), architecture.side_width, hidden, token);
  });
  project(runtime, hidden, chunk.tokens, {{back, out, true}});
}

}  // namespace

void feed_forward(const Chunk& chunk) {
  const Runtime& runtime = chunk.runtime;
  add_branch(chunk, Role::post_mlp_norm, [&](FloatRows out) {
    (runtime.spec().experts.own_norms ? add_parts_with_own_norms : add_dense_and_experts)(chunk, out);
  });
  if (runtime.architecture.side_width > 0)
    add_branch(chunk, Role::post_side_norm, [&](FloatRows out) { add_side_input(chunk, out); });
  if (const float* scale = chunk.weights.vector(Role::layer_scale).weight) {
    for_each_token(runtime, chunk.tokens, [&](int token, float*) {
      runtime.kernels.scale_and_cap(chunk.residual().row(token), {.scale = *scale},
                                    runtime.architecture.width);
    });
  }
}

}  // namespace stridewise::cpu
