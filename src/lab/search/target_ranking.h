// Ordering the rows of a sweep for a target, with points that compile to the same program as one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lab/search/sweep.h"

namespace stridewise {

struct RankedProgram {
  std::vector<size_t> points;  ///< that compile to it, in the sweep's order
  std::string target;
  int rank = 0;                   ///< among its target's; 0 if it does not fit or failed
  std::optional<int64_t> cycles;  ///< of the stage that is ranked; only a TPU's compiler gives them
  double cost = 0;                ///< what it is ranked by: less is better
  int64_t bytes = 0;              ///< on each device
  int64_t copied_bytes = 0;       ///< of a cache, in a step

  bool is_shortlisted() const { return rank >= 1 && rank <= kShortlistLength; }

  static constexpr int kShortlistLength = 8;
};

struct TargetRanking {
  std::string measure;  ///< "cycles of a decode step for each token"
  /// Target by target, since their clocks differ, and best first. Those without a rank come last.
  std::vector<RankedProgram> programs;
};

/// A TPU's points go by their cycles, and a GPU's by their memory.
TargetRanking rank_estimates(const SweepResult& result);

}  // namespace stridewise
