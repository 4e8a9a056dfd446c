// Choosing the next token from logits, by MaxText's strategies.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/settings.h"

namespace stridewise {

/// The first index of the largest logit. NaN never wins; with no number at all the answer is 0.
int32_t argmax(std::span<const float> logits);

/// The random bits behind one draw, on any back end.
uint64_t draw_bits(uint64_t seed, uint64_t request, int position);

/// Holds its scratch space, so that a draw allocates nothing. One thread at a time.
class Sampler {
 public:
  Sampler(const SamplingSettings& settings, int vocab);

  /// The draw depends only on the seed, the request and the position, never on the slot or its neighbours.
  int32_t sample(std::span<const float> logits, uint64_t request, int position);

 private:
  void keep_top_k(std::span<const float> logits);
  float nucleus_floor(std::span<const float> logits, float top);
  int32_t draw(std::span<const float> logits, double uniform);

  SamplingSettings settings_;
  std::vector<float> weights_;     ///< probabilities, not normalized
  std::vector<float> boundary_;    ///< the logits among which the nucleus ends
  std::vector<int32_t> kept_ids_;  ///< the top k tokens, in order of id
  std::vector<float> kept_logits_;
};

}  // namespace stridewise
