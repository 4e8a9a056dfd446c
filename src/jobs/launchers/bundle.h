// This build, in a form that starts on any Linux of the same processor family.
#pragma once

#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// Writes `bin/stridewise`, a script that starts the program in `lib/` with the loader and libraries there.
void write_bundle(const fs::path& folder);

/// The same as a .tar.gz file, for `build: {package: FILE}`.
void write_package(const fs::path& file);

/// Throws InputError unless the file is an archive with `bin/stridewise`.
void check_package(const fs::path& file);

}  // namespace stridewise::jobs
