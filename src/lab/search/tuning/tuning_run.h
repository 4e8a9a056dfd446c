// All of `tune`: the search, then its rows, config, history entry and report.
#pragma once

#include "base/json.h"
#include "lab/measure/engine_pool.h"

namespace stridewise {

/// Returns the document for --json. Its `config_file` is null if no settings meet the limits. The
/// budget counts from `began`, on the machine's clock.
Json run_tuning(const Config& config, const Machine& machine, double began);

}  // namespace stridewise
