// Whether a point computes what the default layout computes.
#pragma once

#include <map>
#include <vector>

#include "lab/measure/setup.h"
#include "lab/measure/workload.h"

namespace stridewise {

/// The logits of a few positions that a fault would all touch.
using LogitRows = std::vector<std::vector<float>>;

struct Probe {
  LogitRows prompts;
  std::map<int, LogitRows> steps;  ///< by slot
  LogitRows filled;                ///< empty unless generate is timed
};

struct OutputCheck {
  /// The length of the logits' error over that of the centred reference logits: the median of a group of
  /// positions, for the worst group. Unlike KL, it shows a fault when random weights make all tokens alike.
  double distance = 0;
  double tolerance = 0;
  double kl = 0;

  bool passed() const { return distance <= tolerance; }
};

bool has_quantized_weights(const BenchSetup& setup);

/// The setup itself; but where that would allocate a large prefix for the check alone, one with short caches.
BenchSetup sized_for_probe(BenchSetup setup);

/// The setup with every setting that must not change the output put back to its default.
BenchSetup in_default_layout(BenchSetup setup);

/// Whether `probe_logits` must give the same for both, up to rounding.
bool probes_agree(const BenchSetup& first, const BenchSetup& second);

/// Runs a fresh workload on fixed inputs: short prompts of unequal length inserted into slots and continued,
/// then a step on the filled caches if that stage is timed.
Probe probe_logits(Workload& workload, const BenchSetup& setup);

OutputCheck check_output(const Probe& reference, const Probe& probe, const BenchSetup& setup);

}  // namespace stridewise
