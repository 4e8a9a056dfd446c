// Whether a point's output is right: the model's own logits against the default layout's, and its kernels
// against plain loops.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lab/measure/engine_pool.h"
#include "lab/measure/reference_check.h"

namespace stridewise {

/// The logits of a few positions that a fault would all touch.
using LogitRows = std::vector<std::vector<float>>;

struct Probe {
  LogitRows prompts;
  std::map<int, LogitRows> steps;  ///< by slot
  LogitRows filled;                ///< empty unless generate is timed
};

struct OutputCheck {
  /// A `relative_distance` from the default layout: the median of a group of positions, for the worst group.
  double distance = 0;
  double tolerance = 0;
  double kl = 0;
  std::optional<ReferenceCheck> reference;  ///< nothing on a simulated machine

  bool passed() const { return distance <= tolerance && (!reference || reference->passed()); }
};

/// How far the logits are off, and how far they may be.
std::string distance_text(const OutputCheck& check);

/// The setup with every setting that must not change the output put back to its default.
BenchSetup in_default_layout(BenchSetup setup);

/// Whether both must give the same probe, up to rounding.
bool probes_agree(const BenchSetup& first, const BenchSetup& second);

/// For references: a fault in the kernels of a point's own instruction set would agree with itself.
Config on_anchors_isa(const Config& config, const EnginePool& pool);

/// Each call opens engines in the pool.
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
  ReferenceChecker against_plain_loops_{pool_};
  // Logits are large, so only the latest are kept. A sweep takes the points that share them one after
  // another.
  std::optional<std::pair<BenchSetup, Probe>> reference_;
};

}  // namespace stridewise
