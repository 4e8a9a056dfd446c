#include "model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "model/stated_shape.h"

namespace stridewise {

Rope plain_rope(int channels, float theta, float slowdown, std::string_view source) {
  if (channels % 2 != 0 || channels == 0) {
    throw InputError(
        "{}: RoPE would turn {} channels of head_dim; that must be even and above 0, as it turns pairs",
        source, channels);
  }
  Rope rope = {.theta = theta};
  for (int i = 0; i < channels; i += 2)
    rope.frequencies.push_back(1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(channels)) /
                               slowdown);
  return rope;
}

void apply_llama3_scaling(Rope& rope, const Llama3Scaling& scaling) {
  rope.llama3 = true;
  for (float& frequency : rope.frequencies) {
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

void apply_yarn_scaling(Rope& rope, const YarnScaling& scaling) {
  const auto pair_with = [&](double turns) {
    return rope.pairs() * std::log(rope.original_context / (2 * std::numbers::pi * turns)) /
           std::log(double{rope.theta});
  };
  const double fast = pair_with(scaling.fast_turns);
  const double slow = pair_with(scaling.slow_turns);
  const double first = std::max(scaling.rounds_ends ? std::floor(fast) : fast, 0.0);
  const double last = std::min(scaling.rounds_ends ? std::ceil(slow) : slow, 2.0 * rope.pairs() - 1);
  for (int i = 0; i < rope.pairs(); ++i) {
    const auto slowed =
        static_cast<float>(std::clamp((i - first) / (last == first ? 0.001 : last - first), 0.0, 1.0));
    rope.frequencies[i] = rope.frequencies[i] / scaling.factor * slowed + rope.frequencies[i] * (1 - slowed);
  }
}

float yarn_amplitude(float factor, float weight) {
  return factor <= 1 ? 1 : 1 + 0.1F * weight * std::log(factor);
}

std::vector<float> divided_frequencies(const Rope& rope, std::span<const double> divisors,
                                       std::string_view name, std::string_view source) {
  if (std::ssize(divisors) != rope.pairs()) {
    throw InputError("{}: {} has {} values; it must have one for each of RoPE's {} pairs", source, name,
                     divisors.size(), rope.pairs());
  }
  std::vector<float> frequencies = rope.frequencies;
  for (size_t i = 0; i < divisors.size(); ++i) {
    const float divisor = checked_positive(fmt::format("a value of {}", name), divisors[i], source);
    frequencies[i] =
        divisor > 1e20F ? 0 : frequencies[i] / divisor;  // GGUF's way to say that a pair is at rest
  }
  return frequencies;
}

int add_rope(Architecture& model, const Rope& rope) {
  const auto index = std::ranges::find(model.ropes, rope) - model.ropes.begin();
  if (index == std::ssize(model.ropes)) model.ropes.push_back(rope);
  return static_cast<int>(index);
}

}  // namespace stridewise
