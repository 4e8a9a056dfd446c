// What a sweep leaves behind when it ends, whether it measured or only compiled.
#pragma once

#include "lab/search/sweep.h"

namespace stridewise {

/// Writes the ranking, MaxText's file of rows and the report, and records the run in the history.
void save_sweep(const Config& config, const SweepResult& result, const Json& ranking);

}  // namespace stridewise
