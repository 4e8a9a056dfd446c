#pragma once

#include <cstdint>
#include <vector>

#include "base/numbers.h"

namespace stridewise {

/// Token ids spread evenly over the vocabulary, the same for the same seed.
inline std::vector<int32_t> random_tokens(int count, int vocab, uint64_t seed) {
  std::vector<int32_t> tokens(count);
  uint64_t counter = mix_bits(seed);
  for (int32_t& token : tokens)
    token = static_cast<int32_t>(mix_bits(counter++) % static_cast<uint64_t>(vocab));
  return tokens;
}

}  // namespace stridewise
