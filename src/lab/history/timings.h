// Which metrics say how fast something ran, and in which direction.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lab/rows/row.h"

namespace stridewise {

/// From the most direct to the least.
enum class TimingKind {
  time,
  rate,          ///< of tokens or requests
  counted_rate,  ///< of bytes or operations, which two builds may count differently
};

struct Timing {
  std::string key;
  TimingKind kind{};
  std::string call;  ///< what was timed: `autoregressive`, `prefill_64`. Its timings restate each other
};

/// Nothing for a size, a share, a bound of an interval, an estimate, or a figure of the anchor or the
/// machine.
std::optional<Timing> timing_of(const std::string& key);

/// The timings among these metrics, in their order, except that each call's most direct one comes first.
std::vector<Timing> timings_among(const std::vector<Metric>& metrics);

/// A logarithm that grows as the call gets slower.
double log_cost(TimingKind kind, double value);

}  // namespace stridewise
