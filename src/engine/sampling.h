// Choosing the next token from logits, by MaxText's strategies.
#pragma once

#include <cstdint>
#include <span>

#include "engine/settings.h"

namespace stridewise {

/// Holds its scratch space, so that a draw allocates nothing. One thread at a time.
class Sampler {
 public:
  Sampler(const SamplingSettings& settings, int vocab);

  /// The draw depends only on the seed, the request and the position, never on the slot or its neighbours.
  int32_t sample(std::span<const float> logits, uint64_t request, int position);
};

}  // namespace stridewise
