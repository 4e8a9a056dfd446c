// Compiling every point of a sweep for a `target`, losing nothing.
#pragma once

#include "lab/search/sweep.h"

namespace stridewise {

/// Its rows hold estimates, and say so in the dimension `estimate`. Their `status` is `ok`, `oom` for a point
/// that does not fit, or `failed`. There is no anchor. Call it before any plugin is loaded in this process.
SweepResult sweep_target(const Config& given);

}  // namespace stridewise
