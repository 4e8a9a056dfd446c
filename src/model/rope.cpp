#include "model/rope.h"

#include <cmath>
#include <numbers>

#include "base/error.h"

namespace stridewise {

void set_rope(Architecture& model, float theta, float slowdown, std::string_view source) {
  const int head_dim = model.head_dim;
  if (head_dim % 2 != 0) {
    throw InputError("{}: head_dim is {}; it must be even, because RoPE turns pairs", source, head_dim);
  }
  model.rope_theta = theta;
  for (int i = 0; i < head_dim; i += 2) {
    model.rope_frequencies.push_back(
        1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(head_dim)) / slowdown);
  }
}

void apply_llama3_scaling(Architecture& model, const Llama3Scaling& scaling) {
  model.llama3_rope = true;
  for (float& frequency : model.rope_frequencies) {
    const float turns = scaling.original_context / (2 * std::numbers::pi_v<float> / frequency);
    if (turns <= scaling.low_frequency_factor) {
      frequency /= scaling.factor;
    } else if (turns < scaling.high_frequency_factor) {
      const float kept = (turns - scaling.low_frequency_factor) /
                         (scaling.high_frequency_factor - scaling.low_frequency_factor);
      frequency = (1 - kept) * frequency / scaling.factor + kept * frequency;
    }
  }
}

}  // namespace stridewise
