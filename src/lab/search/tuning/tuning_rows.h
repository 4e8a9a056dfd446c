// The tuner's measurements as rows.
#pragma once

#include <optional>
#include <string>

#include "lab/search/tuning/search.h"

namespace stridewise {

/// A row like a sweep's, with `tag` as its `run_tag`. There is no measurement if the point could not run.
Row measured_row(const BenchSetup& setup, const std::optional<Measurement>& measurement,
                 const std::optional<Fault>& fault, const std::string& tag, Overrides tuned);

/// A short row: the tuned keys, the race, and its rough figures. `start_tokens` are those of the start's
/// step.
Row trial_row(const Trial& trial, const Config& start, const Overrides& tuned, int start_tokens,
              const Aim& aim);

}  // namespace stridewise
