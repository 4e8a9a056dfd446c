// Finding the best settings within a budget: measure the start, search, and confirm the winner.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lab/search/tuning/search.h"

namespace stridewise {

enum class Verdict {
  gain,           ///< a fresh run confirmed it
  no_gain,        ///< the start is kept
  meets_limits,   ///< no faster than the start, but that cannot win
  not_searched,   ///< the budget was too small
  nothing_meets,  ///< the limits
  estimate,       ///< the compiler's first choice, for a target that is not here
};

inline constexpr const char* kQuantizationHint =
    "weights keep their precision; a limit such as max_kl=0.02 would let tune try quantization";

struct Tuning {
  Verdict verdict = Verdict::no_gain;
  std::string workload;  ///< in words
  Overrides start;       ///< every key that is tuned, with its value at the start
  Overrides change;      ///< what the result changes of them
  /// By the goal, in the latest fresh run; with `no_gain`, of a candidate that was then turned down.
  std::optional<Interval> speedup;
  std::optional<Fault> start_fault;

  std::vector<Row> rows;          ///< from `Lab`: the start, then each candidate that was measured again
  std::string run_tag = "start";  ///< of the result's row
  std::vector<Row> trial_rows;
  std::vector<Profile> profiles;  ///< of the result
  std::vector<std::string> notes;
  double other_load = 0;    ///< cores that other programs kept busy meanwhile
  double least_budget = 0;  ///< for a first race and its confirmation
};

/// Ends by `deadline`, on the machine's clock, unless measuring the start alone takes longer. `shortlist` is
/// raced before anything else. Writes no file.
Tuning tune(const Config& config, const TuneSettings& settings, const Machine& machine, double deadline,
            const std::vector<Overrides>& shortlist = {});

}  // namespace stridewise
