// The config that a search begins with, and that its gain is measured against.
#pragma once

#include <vector>

#include "lab/measure/lab.h"
#include "lab/search/tuning/choices.h"

namespace stridewise {

/// The config with only the call that is tuned left to time: a step, or else the longest prefill.
Config timing_only_the_ranked_call(const Config& config, Lab& lab);

/// Throws InputError for an option that cannot be measured, or that is another model.
void check_choices(const Config& config, const std::vector<Choice>& choices, Lab& lab);

/// What the start changes in the config: usually nothing. But an axis over the batch or a length begins at
/// its first value that fits, if no argument gives that key or if the config does not fit in memory.
Overrides starting_settings(const Config& config, const std::vector<Choice>& given, Lab& lab);

/// Every key that is tuned, with its value at the start.
Overrides tuned_keys(const Config& start, const std::vector<Choice>& choices);

/// "a step of 12 sequences at 2,047 tokens"
std::string workload_text(const BenchSetup& setup);

/// A smaller batch and shorter lengths, if none of them was given and the usual ones would leave no time for
/// a search.
Overrides workload_within(double seconds, const Config& config, const std::vector<Choice>& given, Lab& lab);

}  // namespace stridewise
