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

/// The first position that attention may read for a query at this one. It is even.
int oldest_read(const AttentionSpec& attention, int position);

/// Attends over the kept positions, into the buffers' outputs. Here `queries.first` is a position.
void attend_prompt(const Runtime& runtime, const PromptBuffers& buffers, bool int16, const Queries& queries);

class PromptAttention final : public Attention {
 public:
  /// Also writes each of the `length` tokens into slot 0 of `cache`.
  PromptAttention(const PromptBuffers& buffers, const CacheBasis& basis, const KvCache& cache, int length,
                  bool int16)
      : buffers_(buffers), basis_(basis), cache_(cache), length_(length), int16_(int16) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, const Queries& queries, const Activations& out) override;
  StateRun* list_state_runs(const Runtime& runtime, int first, int tokens, StateRun* runs) const override;

 private:
  const PromptBuffers& buffers_;
  const CacheBasis& basis_;
  const KvCache& cache_;
  int length_;
  bool int16_;
};

}  // namespace stridewise::cpu
