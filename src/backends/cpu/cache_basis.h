// The basis in which an int4 cache holds keys and values. Other caches hold them as they are.
#pragma once

#include "backends/cpu/attention.h"

namespace stridewise::cpu {

/// Sixteen levels cannot serve channels of very different size. So keys are centred, their channels evened
/// out and each head rotated; queries take the inverse, which leaves the softmax as it was. Values are
/// rotated. Keys that are also values are only rotated.
struct CacheBasis {
  bool turns_keys = false;
  bool turns_values = false;
  std::vector<std::vector<float>> key_centres;  ///< by layer: [kv_heads, head_dim]
  std::vector<std::vector<float>> key_spreads;  ///< likewise
};

void keys_and_values_to_basis(const Runtime& runtime, const CacheBasis& basis, const TokenHeads& heads);
void queries_to_basis(const Runtime& runtime, const CacheBasis& basis, float* queries);
void output_from_basis(const Runtime& runtime, const CacheBasis& basis, float* output);

}  // namespace stridewise::cpu
