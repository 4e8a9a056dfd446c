// Attention for a step that mixes pieces of prompts with single tokens, all of whose pasts lie in pages.
#pragma once

#include "backends/cpu/prompt_attention.h"
#include "backends/cpu/step_attention.h"

namespace stridewise::cpu {

struct PromptPiece {
  int first_token;  ///< in the step
  int tokens;
  int start;  ///< in its sequence
  std::span<const CacheRun> pages;
};

/// The pieces' tokens come first, and all tokens must be one chunk of the forward pass.
class PagedAttention final : public Attention {
 public:
  PagedAttention(const PromptBuffers& buffers, const CacheBasis& basis, bool int16,
                 std::span<const KvCache> blocks, std::span<const PromptPiece> pieces,
                 StepAttention& singles);

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
              const Activations& out) override;

 private:
  void gather(const Runtime& runtime, const PromptPiece& piece) const;

  const PromptBuffers& buffers_;
  const CacheBasis& basis_;
  bool int16_;
  std::span<const KvCache> blocks_;
  std::span<const PromptPiece> pieces_;
  StepAttention& singles_;
  std::vector<TokenHeads> taken_;  ///< by token of the pieces, in the running layer
};

}  // namespace stridewise::cpu
