// A mixture of experts: routing tokens, and running each expert over those that chose it.
#pragma once

#include "backends/cpu/linear.h"

namespace stridewise::cpu {

struct ExpertBuffers {
  FloatRows shares;       ///< [tokens, experts]: router logits, then each expert's share, 0 if not chosen
  int* tokens = nullptr;  ///< those of the expert that is running
  FloatRows outputs;      ///< [tokens, width]: its results
};

ExpertBuffers take_expert_buffers(Arena& arena, const Architecture& architecture, int64_t tokens);

/// out += the chosen experts' outputs for each row of `normed`. The two Activations are only room.
void mix_experts(const Runtime& runtime, const LayerWeights& layer, FloatRows normed, int tokens,
                 const ExpertBuffers& buffers, const Activations& input_room, const Activations& hidden_room,
                 FloatRows out);

}  // namespace stridewise::cpu
