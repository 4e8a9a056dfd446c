// What became of one point, and its row.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/json.h"
#include "lab/measure/lab.h"
#include "lab/measure/points.h"

namespace stridewise {

struct Outcome {
  std::string status = "ok";  ///< or `wrong`, `over_max_kl`, `oom` or `failed`
  std::string reason;
  std::optional<Measurement> measurement;
};

/// Why settings cannot win. `status` is a row's, or `over_max_memory_gb` or `over_max_step_ms`.
struct Fault {
  std::string status;
  std::string reason;
};

/// Runs `work`, and returns the error that it ended with, if any.
std::optional<Fault> fault_of_running(const std::function<void()>& work);

/// Judges a measurement by its output and the config's limit on KL.
Outcome outcome_of(const BenchSetup& setup, Measurement measurement);

/// `labels` are a metadata file's further dimensions, and `anchor` the settings of what the point was timed
/// with.
Json point_row(const SweepPoint& point, const BenchSetup& setup, const Outcome& outcome,
               const Overrides& labels = {}, const Overrides& anchor = {});

}  // namespace stridewise
