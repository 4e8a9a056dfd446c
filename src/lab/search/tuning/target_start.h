// Tuning for a `target`: what its compiler expects, within the time there is.
#pragma once

#include <vector>

#include "lab/search/tuning/tuner.h"

namespace stridewise {

/// The compiler's best few layouts, to be raced on the device. Call it before any plugin is loaded.
std::vector<Overrides> compiled_shortlist(const Config& config, const TuneSettings& settings, double seconds,
                                          std::vector<std::string>& notes);

/// The compiler's first choice, for a target that is not here.
Tuning tune_by_estimates(const Config& config, const TuneSettings& settings, double seconds);

}  // namespace stridewise
