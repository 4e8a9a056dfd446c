// What a job would do: its commands here, and its scripts on the workers.
#pragma once

#include <string>

#include "base/json.h"
#include "jobs/spec/job.h"

namespace stridewise::jobs {

std::string dry_run_text(const PlannedJob& planned);
Json dry_run_json(const PlannedJob& planned);

}  // namespace stridewise::jobs
