// The commands. Each takes a loaded config, writes to an Output, and fails by throwing an Error.
#pragma once

#include "cli/output.h"
#include "config/config.h"

namespace stridewise {

void run_decode(const Config& config, Output& output);
void run_tokenize(const Config& config, Output& output);
void run_score(const Config& config, Output& output);
void run_bench(const Config& config, Output& output);
void run_sweep(const Config& config, Output& output);
void run_estimate(const Config& config, Output& output);
void run_machine(const Config& config, Output& output);

}  // namespace stridewise
