// The checks that are made before anything is rented.
#pragma once

#include "config/config.h"
#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// Throws InputError for a fault in any point's config, in the compiler flags or in the commands. Fills in
/// what follows from the config: the points and their parts, the demand for devices, and the plugin to
/// install.
Config check_and_complete(PlannedJob& planned);

}  // namespace stridewise::jobs
