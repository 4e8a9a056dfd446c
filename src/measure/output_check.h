// Whether a point computes what the default layout computes.
#pragma once

#include <vector>

#include "measure/setup.h"
#include "measure/workload.h"

namespace stridewise {

/// The logits of several positions.
using LogitRows = std::vector<std::vector<float>>;

struct OutputCheck {
  /// For the worst position, the length of the logits' error over the length of the centred reference logits.
  /// Unlike KL, it still shows a fault when random weights make all tokens about equally likely.
  double distance = 0;
  double tolerance = 0;
  double kl = 0;

  bool passed() const { return distance <= tolerance; }
};

/// The setup with every setting that must not change the output put back to its default.
BenchSetup in_default_layout(BenchSetup setup);

/// Whether `probe_logits` must give the same for both, up to rounding.
bool probes_agree(const BenchSetup& first, const BenchSetup& second);

/// Runs a fresh workload on fixed inputs: short prompts of unequal length inserted into slots and continued,
/// then a step on the filled caches if that stage is timed.
LogitRows probe_logits(Workload& workload, const BenchSetup& setup);

OutputCheck check_output(const LogitRows& reference, const LogitRows& logits, const BenchSetup& setup);

}  // namespace stridewise
