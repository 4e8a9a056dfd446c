// Finding a server's best settings within a budget.
#pragma once

#include "lab/search/tuning/tuning_run.h"

namespace stridewise::load {

/// Changes one setting at a time and keeps what gains, and then confirms the result in fresh visits that
/// alternate with the start. Writes the run's files, as `run_tuning` does.
TuningRun tune_server(const Config& given, double began);

}  // namespace stridewise::load
