#include "engine/token_choice.h"

#include <cmath>

namespace stridewise {
namespace {

// The temperature is left at 1, since it is applied before.
SamplingSettings drawing_of(const ChoiceRules& rules) {
  using enum SamplingStrategy;
  const SamplingStrategy strategy = rules.top_k > 0 ? composite : nucleus;
  return {.strategy = rules.temperature > 0 ? strategy : greedy,
          .nucleus_p = rules.top_p,
          .top_k = rules.top_k,
          .seed = rules.seed};
}

}  // namespace

ChoiceRules choice_rules(const SamplingSettings& sampling) {
  return {.temperature = sampling.strategy == SamplingStrategy::greedy ? 0 : sampling.temperature,
          .top_p = uses_nucleus(sampling.strategy) ? sampling.nucleus_p : 1,
          .top_k = uses_top_k(sampling.strategy) ? sampling.top_k : 0,
          .seed = sampling.seed};
}

TokenChooser::TokenChooser(const ChoiceRules& rules, std::span<const int32_t> prompt, int vocab)
    : rules_(rules), sampler_(drawing_of(rules), vocab) {
  for (const int32_t token : rules.repetition_penalty != 1 ? prompt : prompt.first(0)) times_made_[token] = 0;
}

void TokenChooser::adjust(std::span<float> logits) const {
  for (const auto& [token, bias] : rules_.bias) logits[token] += bias;
  for (const auto& [token, times] : times_made_) {
    logits[token] *= logits[token] > 0 ? 1 / rules_.repetition_penalty : rules_.repetition_penalty;
    if (times > 0)
      logits[token] -= rules_.presence_penalty + rules_.frequency_penalty * static_cast<float>(times);
  }
}

int32_t TokenChooser::choose(std::span<const float> logits,
                             const std::function<void(std::span<float>)>& mask) {
  const bool penalizes =
      rules_.presence_penalty != 0 || rules_.frequency_penalty != 0 || rules_.repetition_penalty != 1;
  const bool rescales = rules_.temperature > 0 && (rules_.temperature != 1 || rules_.min_p > 0);
  thread_local std::vector<float> changed;
  if (penalizes || rescales || mask || !rules_.bias.empty()) {
    changed.assign(logits.begin(), logits.end());
    logits = changed;
    adjust(changed);
    if (mask) mask(changed);
  }
  if (rescales) {
    const float top = changed[argmax(changed)];
    const float factor = 1 / std::max(rules_.temperature, 1e-6F);
    const float floor = std::log(rules_.min_p);
    for (float& logit : changed) {
      logit = (logit - top) * factor;
      if (logit < floor) logit = -INFINITY;
    }
  }
  const int32_t token = sampler_.sample(logits, rules_.stream, made_++);
  if (penalizes) ++times_made_[token];
  return std::isfinite(logits[token]) ? token : -1;
}

}  // namespace stridewise
