// Drafts for a step, as long as their measured chances and costs make worthwhile.
//
// Whoever checks a draft draws each token as it would without one, and goes on while that token is the
// draft's. So drafts change no text, greedy or sampled.
#pragma once

#include "engine/drafter.h"

namespace stridewise {

struct DraftCounts {
  int64_t drafts = 0;
  int64_t drafted = 0;   ///< tokens
  int64_t accepted = 0;  ///< each of which saved its sequence a step

  DraftCounts& operator+=(const DraftCounts& more) {
    return *this = {drafts + more.drafts, drafted + more.drafted, accepted + more.accepted};
  }
};

/// For one sequence's step.
inline DraftCounts count_draft(int64_t drafted, int64_t made) {
  return {drafted > 0 ? 1 : 0, drafted, made - 1};
}

class Speculator {
 public:
  /// `longest` bounds each draft, and `room` all drafts of a step.
  Speculator(std::unique_ptr<Drafter> drafter, int longest, int room)
      : drafter_(std::move(drafter)), longest_(longest), room_(room) {}

  /// It must be told of the sequences and their tokens.
  Drafter& drafter() const { return *drafter_; }

  /// A draft for each sequence of a step, given the most that each can take.
  std::vector<std::vector<int32_t>> draft(std::vector<DraftWish> wishes);

  /// After each step that had no prompt.
  void add_step(int sequences, int drafted, double seconds) { times_.add_step(sequences, drafted, seconds); }

 private:
  std::unique_ptr<Drafter> drafter_;
  int longest_;
  int room_;
  StepTimes times_;
};

}  // namespace stridewise
