// Whether a point's kernels compute what plain loops do, at the lengths that are timed.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lab/measure/engine_pool.h"
#include "lab/measure/miniature.h"

namespace stridewise {

/// The length of the logits' error over that of the centred reference logits. Unlike KL, it shows a fault
/// when random weights make all tokens alike.
double relative_distance(std::span<const float> reference, std::span<const float> logits);

struct ReferenceCheck {
  double distance = 0;  ///< at the worst position
  double tolerance = 0;
  int length = 0;      ///< the most positions attended to
  std::string extent;  ///< what was compared, for the row

  bool passed() const { return distance <= tolerance; }
};

/// Runs a `Miniature` of the model on the point's back end and with all its settings.
class ReferenceChecker {
 public:
  explicit ReferenceChecker(EnginePool& pool) : pool_(pool) {}

  /// Closes the pool's current engine.
  ReferenceCheck check(const BenchSetup& setup);

 private:
  using Logits = std::map<int, std::vector<float>>;

  double prompt_distance(const BenchSetup& setup, const Miniature& miniature);
  double filled_distance(const BenchSetup& setup, const Miniature& miniature);

  EnginePool& pool_;
  /// The plain loops' answers, by the model and the numbers that shaped the question.
  std::map<std::pair<const Session*, std::vector<int>>, Logits> prompt_answers_;
  std::map<std::pair<const Session*, std::vector<int>>, Logits> filled_answers_;
};

}  // namespace stridewise
