// Guessing how sequences go on. A wrong guess costs only time.
#pragma once

#include <memory>

#include "engine/draft_policy.h"
#include "engine/executor.h"

namespace stridewise {

struct DraftWish {
  uint64_t id = 0;
  int tokens = 0;  ///< at most
};

struct Drafts {
  std::vector<std::vector<int32_t>> tokens;  ///< by wish
  double round_seconds = 0;                  ///< to make a token of each; 0 if that was not measured
};

class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual void add(uint64_t id, std::span<const int32_t> prompt) = 0;
  /// Every token that the sequence makes, drafted or not.
  virtual void append(uint64_t id, int32_t token) = 0;
  /// Passes over an id that it does not have.
  virtual void remove(uint64_t id) = 0;

  /// For as many of the wished tokens as it can guess.
  virtual Chances chances(const DraftWish& wish) const = 0;
  /// Each wish is for a token at least, and for no more than there were chances. A draft may fall short of
  /// it.
  virtual Drafts draft(std::span<const DraftWish> wishes) = 0;

  /// A guess at the time to make a token of each draft, as a share of a step that checks none.
  virtual double round_share() const { return 0; }
};

/// Copies what followed the longest earlier match of a sequence's latest tokens.
std::unique_ptr<Drafter> make_lookup_drafter();

struct DraftModelSizes {
  int vocab = 0;              ///< the ids that both models have
  int longest = 0;            ///< tokens in a sequence
  double share_of_bytes = 0;  ///< that its step reads, of those of the model that it drafts for
};

/// Takes the likeliest tokens of a smaller model, whose executor has as much room for drafts as the larger's.
std::unique_ptr<Drafter> make_model_drafter(Executor& executor, const DraftModelSizes& sizes);

}  // namespace stridewise
