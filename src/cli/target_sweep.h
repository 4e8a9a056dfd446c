// `sweep` with a `target`: every point is compiled and none is run.
#pragma once

#include "cli/output.h"
#include "config/config.h"

namespace stridewise {

void run_target_sweep(const Config& config, Output& output);

}  // namespace stridewise
