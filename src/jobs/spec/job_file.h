// Reading a job file into jobs that have passed every check that can be made before renting.
#pragma once

#include <vector>

#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// Each of `overrides` replaces a key of the file, or else one of its `model_configs`. Creates nothing.
std::vector<PlannedJob> plan_jobs(const fs::path& file, const Overrides& overrides = {});

}  // namespace stridewise::jobs
