// What became of one point, and its row.
#pragma once

#include <functional>
#include <optional>

#include "lab/measure/lab.h"
#include "lab/measure/points.h"

namespace stridewise {

struct Outcome {
  std::optional<Fault> fault;
  std::optional<Measurement> measurement;  ///< nothing if the point could not run
};

/// Runs `work`, and returns the error that it ended with, if any.
std::optional<Fault> fault_of_running(const std::function<void()>& work);

/// Nothing if the check passed.
std::optional<Fault> fault_of_output(const OutputCheck& check);

/// Judges a measurement by its output and the plan's limit on KL.
Outcome outcome_of(const BenchSetup& setup, Measurement measurement);

/// `labels` are a metadata file's further dimensions, and `anchor` the settings of what the point was timed
/// with.
Row point_row(const SweepPoint& point, const BenchSetup& setup, const Outcome& outcome,
              const Overrides& labels = {}, const Overrides& anchor = {});

}  // namespace stridewise
