// The order of the races, and each one's share of the time. A race's winner anchors the next.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lab/search/tuning/choices.h"
#include "lab/search/tuning/race.h"

namespace stridewise {

/// What a race found of one candidate.
struct Trial {
  std::string race;
  Overrides settings;
  std::optional<Fault> fault;
  std::optional<Interval> speedup;  ///< by the goal, over the starting point; nothing if it was not timed
  double step_seconds = 0;
  int tokens = 0;  ///< of a step
};

struct SearchPlan {
  Config start;
  bool start_can_win = true;
  std::vector<Choice> before_caches;
  std::vector<Choice> caches;  ///< raced one by one, then their best few in pairs
  std::vector<Choice> after_caches;
  double first_measurement = 0;  ///< the seconds that `Lab` took for the start
  /// When to stop, so that a winner with a step of so many seconds can still be confirmed.
  std::function<double(double)> deadline;
  double start_step = 0;
};

struct SearchResult {
  std::vector<Trial> trials;
  std::optional<Trial> winner;  ///< nothing if the start was never beaten
  int untried = 0;              ///< candidates for which there was no time
};

SearchResult search_settings(const SearchPlan& plan, const Aim& aim, const Machine& machine);

}  // namespace stridewise
