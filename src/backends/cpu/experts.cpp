#include "backends/cpu/experts.h"

#include <cmath>
#include <limits>

namespace stridewise::cpu {
namespace {

// Replaces logits by a softmax over the top `chosen` of them, with zeros elsewhere.
void logits_to_shares(float* logits, int experts, int chosen, float* scratch) {
  std::copy_n(logits, experts, scratch);
  std::fill_n(logits, experts, 0.0F);
  const float top = *std::max_element(scratch, scratch + experts);
  float sum = 0;
  for (int i = 0; i < chosen; ++i) {
    float* best = std::max_element(scratch, scratch + experts);
    sum += logits[best - scratch] = std::exp(*best - top);
    *best = -std::numeric_limits<float>::infinity();
  }
  for (int expert = 0; expert < experts; ++expert) logits[expert] /= sum;
}

}  // namespace

ExpertBuffers take_expert_buffers(Arena& arena, const Architecture& architecture, int64_t tokens) {
  if (architecture.experts == 1) return {};
  return {take_rows(arena, tokens, architecture.experts), arena.take<int>({tokens}),
          take_rows(arena, tokens, architecture.width)};
}

void mix_experts(const Runtime& runtime, const LayerWeights& layer, FloatRows normed, int tokens,
                 const ExpertBuffers& buffers, const Activations& input_room, const Activations& hidden_room,
                 FloatRows out) {
  const Architecture& architecture = runtime.architecture;
  const TraceScope scope(runtime, "experts");
  const Activations routed = input_for(runtime, input_room, {&layer.router});
  for_each_token(runtime, tokens, [&](int token, float*) {
    set_input(runtime, normed.row(token), architecture.width, routed, token);
  });
  project(runtime, routed, tokens, {{layer.router, buffers.shares}});
  for_each_token(runtime, tokens, [&](int token, float* scratch) {
    logits_to_shares(buffers.shares.row(token), architecture.experts, architecture.experts_per_token,
                     scratch);
  });

  for (int expert = 0; expert < architecture.experts; ++expert) {
    int count = 0;
    for (int token = 0; token < tokens; ++token) {
      if (buffers.shares.row(token)[expert] != 0) buffers.tokens[count++] = token;
    }
    if (count == 0) continue;
    const MlpWeights& mlp = layer.experts[expert];
    const Activations input = input_for(runtime, input_room, {&mlp.gate, &mlp.up});
    const Activations hidden = input_for(runtime, hidden_room, {&mlp.down});
    for_each_token(runtime, count, [&](int i, float*) {
      set_input(runtime, normed.row(buffers.tokens[i]), architecture.width, input, i);
    });
    expand(runtime, mlp, input, count, hidden);
    project(runtime, hidden, count, {{mlp.down, buffers.outputs}});
    for_each_token(runtime, count, [&](int i, float*) {
      const int token = buffers.tokens[i];
      runtime.kernels.add_scaled(out.row(token), buffers.outputs.row(i), buffers.shares.row(token)[expert],
                                 architecture.width);
    });
  }
}

}  // namespace stridewise::cpu
