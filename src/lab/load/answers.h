// Whether two servers run the same model: their greedy answers to a few fixed prompts.
#pragma once

#include "lab/load/loader.h"

namespace stridewise::load {

struct Answers {
  std::vector<Reply> replies;  ///< by prompt

  bool has_scores() const;
};

/// With log-probabilities, unless the server refuses those. One prompt has `filler_words` before it, so that
/// a long context is tried too. Throws RunError if a request fails.
Answers ask_fixed_prompts(const Loader& loader, int filler_words);

struct Agreement {
  int prompts = 0;
  /// Answers that leave the reference's, for a token that was no near rival.
  int strays = 0;
  /// From the reference, over the listed tokens and the rest as one, while both answers have the same past.
  std::optional<double> mean_kl;
};

Agreement compare_answers(const Answers& reference, const Answers& answers);

/// Nothing if the output is right.
std::optional<Fault> fault_of_answers(const Agreement& agreement, std::optional<double> max_kl);

}  // namespace stridewise::load
