// Which points of a sweep are best, from their rows alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "lab/measure/statistics.h"

namespace stridewise {

struct Standing {
  size_t point = 0;  ///< the index of its row
  std::string status;
  std::string reason;
  int rank = 0;       ///< from 1; 0 for a point that cannot win
  bool best = false;  ///< the winner, or tied with it: their intervals overlap
  bool noisy = false;
  std::optional<Interval> speedup;  ///< over the anchor; nothing if the point was not measured
  double tokens_per_second = 0;
  std::optional<double> mean_kl;
  double top_token_agreement = 0;
};

/// Points that can win by falling speedup, then the others.
std::vector<Standing> rank_rows(const std::vector<Json>& rows);

/// Throws RunError if a point was wrong or failed, or none can win. Not fitting in memory is no fault.
void require_sound_points(const std::vector<Standing>& standings);

}  // namespace stridewise
