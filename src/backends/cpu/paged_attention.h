// Attention for a step that mixes pieces of prompts with single tokens, all of whose pasts lie in pages.
#pragma once

#include "backends/cpu/prompt_attention.h"
#include "backends/cpu/step_attention.h"

namespace stridewise::cpu {

struct PromptPiece {
  int first_token;  ///< in the step
  int tokens;
  int start;      ///< in its sequence
  int first_run;  ///< its pages
  int end_run;
};

/// The pieces' tokens come first, and all tokens must be one chunk of the forward pass.
class PagedAttention final : public Attention {
 public:
  PagedAttention(const PromptBuffers& buffers, const CacheBasis& basis, bool int16, const SequenceRuns& runs,
                 std::span<const PromptPiece> pieces, StepAttention& singles);

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, const Queries& queries, const Activations& out) override;
  StateRun* list_state_runs(const Runtime& runtime, int first, int tokens, StateRun* runs) const override;

 private:
  const CacheRun& page_at(const Runtime& runtime, const PromptPiece& piece, int position) const;
  void gather(const Runtime& runtime, const PromptPiece& piece) const;

  const PromptBuffers& buffers_;
  const CacheBasis& basis_;
  bool int16_;
  SequenceRuns runs_;
  std::span<const PromptPiece> pieces_;
  StepAttention& singles_;
  std::vector<TokenHeads> taken_;  ///< by token of the pieces, in the running layer
};

}  // namespace stridewise::cpu
