// The frequencies of rotary position embedding, computed in float32 as transformers computes them.
#pragma once

#include <string_view>

#include "model/architecture.h"

namespace stridewise {

/// Gives pair i the frequency theta^(-2i / head_dim) / slowdown. `source` names the file if head_dim is odd.
void set_rope(Architecture& model, float theta, float slowdown, std::string_view source);

/// Llama 3.1 slows its long waves by `factor`, keeps the short ones and blends between. These are its values.
struct Llama3Scaling {
  float factor = 8;
  float low_frequency_factor = 1;
  float high_frequency_factor = 4;
  float original_context = 8192;
};

void apply_llama3_scaling(Architecture& model, const Llama3Scaling& scaling);

}  // namespace stridewise
