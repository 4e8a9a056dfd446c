// Timing a point and an anchor in turns, so that the machine's drift falls on both alike.
#pragma once

#include <functional>

#include "lab/measure/statistics.h"

namespace stridewise {

/// Seconds; only differences mean anything.
using Clock = std::function<double()>;

struct Contender {
  std::function<double()> timed_call;  ///< runs once and returns the seconds that count
  double tokens_per_call = 1;
};

struct Effort {
  int least_samples = 10;
  /// After the least samples, more are taken while the ratio is uncertain and this much time has not passed.
  double seconds = 1.5;
  /// For contenders that cannot be in memory together: few long turns in place of many single calls.
  bool in_blocks = false;
  /// Has both contenders allocated anew. Where their data may stay in the processor's caches, the place of
  /// its pages can matter more than any setting, so each pair of turns draws that luck again.
  std::function<void()> allocate_anew;
};

struct Turns {
  Samples point;
  Samples anchor;
  std::vector<double> ratios;  ///< the point's tokens a second over the anchor's, for each pair of turns
};

/// Takes turns in the order ABBA, so that neither contender always comes first.
Turns time_in_turns(const Contender& point, const Contender& anchor, const Effort& effort,
                    const Clock& clock);

/// The median ratio. Its interval is widened by what the samples of one sitting cannot show.
Interval speedup_interval(std::span<const double> ratios);

}  // namespace stridewise
