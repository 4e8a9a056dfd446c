// The frequencies of rotary position embedding, computed in float32 as transformers computes them.
#pragma once

#include <span>
#include <string_view>

#include "model/architecture.h"

namespace stridewise {

/// Gives pair i the frequency theta^(-2i / channels) / slowdown. `source` names the file if `channels` is
/// odd.
Rope plain_rope(int channels, float theta, float slowdown, std::string_view source);

/// Llama 3.1 slows its long waves by `factor`, keeps the short ones and blends between. These are its values.
struct Llama3Scaling {
  float factor = 8;
  float low_frequency_factor = 1;
  float high_frequency_factor = 4;
  float original_context = 8192;
};

void apply_llama3_scaling(Rope& rope, const Llama3Scaling& scaling);

/// YaRN does likewise, and blends between the pairs that turn so many times in the original context.
struct YarnScaling {
  float factor = 1;
  float fast_turns = 32;
  float slow_turns = 1;
  bool rounds_ends = true;
};

/// Needs the rope's `original_context`, and leaves its amplitude alone.
void apply_yarn_scaling(Rope& rope, const YarnScaling& scaling);

/// How much YaRN sharpens attention.
float yarn_amplitude(float factor, float weight = 1);

/// Each frequency over its divisor. `name` is that of the list, for an error.
std::vector<float> divided_frequencies(const Rope& rope, std::span<const double> divisors,
                                       std::string_view name, std::string_view source);

/// The index of this rope among the model's, to which it is added if it is new.
int add_rope(Architecture& model, const Rope& rope);

}  // namespace stridewise
