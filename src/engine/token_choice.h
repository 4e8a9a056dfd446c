// Choosing a token by one request's own rules, which have the meanings of OpenAI's and vLLM's fields.
#pragma once

#include <functional>
#include <map>

#include "engine/sampling.h"

namespace stridewise {

struct ChoiceRules {
  float temperature = 0;  ///< 0 takes the likeliest token
  float top_p = 1;
  int top_k = 0;  ///< 0 for all
  float min_p = 0;
  float presence_penalty = 0;    ///< for tokens that were made
  float frequency_penalty = 0;   ///< likewise, for each time
  float repetition_penalty = 1;  ///< for the prompt's tokens too
  std::map<int32_t, float> bias;
  uint64_t seed = 0;
  uint64_t stream = 0;  ///< sets apart the answers that share a seed
};

/// The nearest to a config's strategy. Only `nucleus_p` differs, in applying after the temperature.
ChoiceRules choice_rules(const SamplingSettings& sampling);

/// The order is bias, penalties, the mask, temperature, `min_p`, `top_k`, `top_p`.
class TokenChooser {
 public:
  TokenChooser(const ChoiceRules& rules, std::span<const int32_t> prompt, int vocab);

  /// `mask`, if there is one, sets the logits of forbidden tokens to minus infinity. -1 if no logit is
  /// finite.
  int32_t choose(std::span<const float> logits, const std::function<void(std::span<float>)>& mask);

 private:
  void adjust(std::span<float> logits) const;

  const ChoiceRules& rules_;
  Sampler sampler_;
  std::map<int32_t, int> times_made_;  ///< 0 for a token of the prompt, where those count
  int made_ = 0;
};

}  // namespace stridewise
