// What a job's config means for its workers: their devices, their plugin and their points.
#pragma once

#include <vector>

#include "jobs/spec/job.h"
#include "xla/target.h"

namespace stridewise::jobs {

/// What one worker's process sees.
xla::Target worker_target(const Job& job, const Config& config);

/// For `run_model_cmds`: MaxText's sweep takes pairs of layouts and nothing else.
std::vector<SweepPoint> points_for_commands(const Config& config, const std::vector<LayoutPair>& pairs);

/// Divides the recipe's points, and for our own sweep adds the demand for devices and the plugin to install.
void plan_workers(PlannedJob& planned, const Config& config);

}  // namespace stridewise::jobs
