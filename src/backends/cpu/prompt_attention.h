// Attention within one prompt. As in MaxText, the cache's type does not change what it sees.
#pragma once

#include "backends/cpu/cache_basis.h"
#include "backends/cpu/kv_cache.h"

namespace stridewise::cpu {

struct PromptBuffers {
  int capacity = 0;  ///< even
  int key_tile = 0;
  float* keys = nullptr;  ///< [kv_heads, capacity, head_dim], of the running layer; or its 16-bit codes
  float* values = nullptr;
  float* scales = nullptr;  ///< [kv_heads, 2, capacity], of those codes
  FloatRows outputs;        ///< [chunk, query_width]
};

PromptBuffers take_prompt_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings, int64_t chunk_tokens);

/// Puts one position's keys and values in the buffers, as 16-bit codes or as floats.
void keep_for_prompt(const Runtime& runtime, const PromptBuffers& buffers, bool int16, int position,
                     const TokenHeads& heads);

/// Attends over the kept positions for `tokens` tokens from `first` on, into the buffers' outputs.
void attend_prompt(const Runtime& runtime, const PromptBuffers& buffers, bool int16, int first, int tokens,
                   FloatRows queries);

class PromptAttention final : public Attention {
 public:
  /// Also writes each token into slot 0 of `cache`.
  PromptAttention(const PromptBuffers& buffers, const CacheBasis& basis, const KvCache& cache, bool int16)
      : buffers_(buffers), basis_(basis), cache_(cache), int16_(int16) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
              const Activations& out) override;

 private:
  const PromptBuffers& buffers_;
  const CacheBasis& basis_;
  const KvCache& cache_;
  bool int16_;
};

}  // namespace stridewise::cpu
