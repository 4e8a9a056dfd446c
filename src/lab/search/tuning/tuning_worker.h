// Tuning in a child process, so that a plugin that aborts costs one candidate.
#pragma once

#include "base/json.h"
#include "config/config.h"

namespace stridewise {

/// As `run_tuning`. When the child dies, another starts over with the rest of the budget, and takes the
/// settings that were opened last as failed. This process must not have loaded a plugin.
Json tune_surviving_aborts(const Config& config);

}  // namespace stridewise
