// A mixture of experts: routing tokens, and running each expert over those that chose it.
#pragma once

#include "backends/cpu/linear.h"

namespace stridewise::cpu {

struct ExpertChoice {
  int expert;
  int token;
  float share;
};

/// Some of the choices of one expert.
struct ExpertGroup {
  const ExpertChoice* choices;
  int count;
  int first_row;  ///< in its wave
};

/// The chosen experts run in waves of at most `wave_rows` choices, so that their rows stay in cache. A step
/// is usually one wave.
struct ExpertBuffers {
  FloatRows logits;                 ///< [tokens, experts]
  ExpertChoice* choices = nullptr;  ///< [tokens, chosen]
  ExpertGroup* groups = nullptr;
  int wave_rows = 0;
  Activations inputs;
  Activations hidden;
  FloatRows outputs;
};

ExpertBuffers take_expert_buffers(Arena& arena, const Architecture& architecture, int64_t tokens);

/// Leaves the tokens' choices in the buffers.
void route_tokens(const Runtime& runtime, const LayerWeights& layer, const Activations& input, int tokens,
                  const ExpertBuffers& buffers);

/// out += the chosen experts' outputs. No other expert is read.
void add_experts(const Runtime& runtime, const LayerWeights& layer, const Activations& input, int tokens,
                 const ExpertBuffers& buffers, FloatRows out);

}  // namespace stridewise::cpu
