// Whether a point computes what the default layout computes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lab/measure/engine_pool.h"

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

/// How far the logits are off, and how far they may be.
std::string distance_text(const OutputCheck& check);

/// The setup with every setting that must not change the output put back to its default.
BenchSetup in_default_layout(BenchSetup setup);

/// Whether both must give the same probe, up to rounding.
bool probes_agree(const BenchSetup& first, const BenchSetup& second);

/// For references: a fault in the kernels of a point's own instruction set would agree with itself.
Config on_anchors_isa(const Config& config, const EnginePool& pool);

/// Checks outputs against the default layout's. Each call opens engines in the pool.
class OutputChecker {
 public:
  explicit OutputChecker(EnginePool& pool) : pool_(pool) {}

  /// Runs fixed inputs: short prompts of unequal length inserted into slots and continued, then a step on the
  /// filled caches if that stage is timed. Afterwards the pool's current engine is the setup's.
  Probe probe(const BenchSetup& setup);

  OutputCheck check(const BenchSetup& setup, const Probe& probe);

 private:
  const Probe& reference_for(const BenchSetup& probed);

  EnginePool& pool_;
  // Logits are large, so only the latest are kept. A sweep takes the points that share them one after
  // another.
  std::optional<std::pair<BenchSetup, Probe>> reference_;
};

}  // namespace stridewise
