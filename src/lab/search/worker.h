// Running a sweep in a child process, so that a plugin that aborts costs one point.
#pragma once

#include "lab/search/sweep.h"

namespace stridewise {

/// As `sweep`. If any point runs on XLA, a child does the work, and when it dies another records the point
/// as failed and goes on. This process must not have loaded a plugin.
SweepResult sweep_surviving_aborts(const Config& config);

}  // namespace stridewise
