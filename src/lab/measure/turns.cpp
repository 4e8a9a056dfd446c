#include "lab/measure/turns.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace stridewise {
namespace {

constexpr int kFewestPairs = 6;  // the fewest that give a 95% interval
constexpr int kBlockPairs = 4;   // each costs an allocation, and may cost loading the weights
constexpr size_t kMostPairs = 200;
constexpr double kTargetError = 0.01;

// A call this short may find its data in the processor's caches, unless the other contender has just run.
constexpr double kCacheSensitiveSeconds = 0.01;

// Where its pages happen to lie moves a point's speed from one allocation to the next.
constexpr double kAllocationError = 0.02;
// A busy neighbour slows memory and arithmetic unequally, so the ratio itself moves, and the more so the
// less the point is like the anchor. This is a share of the ratio's logarithm.
constexpr double kUnlikenessError = 0.04;

// Appends one turn's samples and returns its tokens a second.
double take_turn(const Contender& contender, int calls, bool follows_other, Samples& samples) {
  if (follows_other && !samples.empty() && samples.back() < kCacheSensitiveSeconds) contender.timed_call();
  for (int call = 0; call < calls; ++call) samples.push_back(contender.timed_call());
  return contender.tokens_per_call / median_interval(std::span(samples).last(calls)).value;
}

void take_pair_of_turns(const Contender& point, const Contender& anchor, int calls, Turns& turns) {
  const bool point_first = turns.ratios.size() % 2 == 0;
  double point_rate = point_first ? take_turn(point, calls, false, turns.point) : 0;
  const double anchor_rate = take_turn(anchor, calls, point_first, turns.anchor);
  if (!point_first) point_rate = take_turn(point, calls, true, turns.point);
  turns.ratios.push_back(point_rate / anchor_rate);
}

}  // namespace

Turns time_in_turns(const Contender& point, const Contender& anchor, const Effort& effort,
                    const Clock& clock) {
  const int calls = effort.in_blocks ? ceil_div(effort.least_samples, kBlockPairs) : 1;
  const size_t least_pairs = effort.in_blocks ? kBlockPairs : std::max(effort.least_samples, kFewestPairs);
  const double deadline = clock() + effort.seconds;
  Turns turns;
  const auto wants_more = [&] {
    return !effort.in_blocks && turns.ratios.size() < kMostPairs && clock() < deadline &&
           median_interval(turns.ratios).relative_error() > kTargetError;
  };
  while (turns.ratios.size() < least_pairs || wants_more()) {
    take_pair_of_turns(point, anchor, calls, turns);
    if (effort.allocate_anew && turns.anchor.back() < kCacheSensitiveSeconds) effort.allocate_anew();
  }
  return turns;
}

Interval speedup_interval(std::span<const double> ratios) {
  const Interval sampled = median_interval(ratios);
  const double widening = 1 + kAllocationError + kUnlikenessError * std::abs(std::log(sampled.value));
  return {.value = sampled.value, .low = sampled.low / widening, .high = sampled.high * widening};
}

}  // namespace stridewise
