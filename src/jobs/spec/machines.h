// The part of a job file that says where to run.
#pragma once

#include <vector>

#include "jobs/spec/fields.h"
#include "jobs/spec/job.h"

namespace stridewise::jobs {

const Words& machine_keys();

/// A job for each accelerator that the file lists, with its site, its limits and its shards filled in.
/// `beside` is the job file's folder.
std::vector<Job> read_machines(const Fields& file, const fs::path& beside);

/// `v5litepod-8`, `2xv5litepod-8`, `h100-8` or `gpu-8`; empty for processors.
std::string accelerator_name(const Job& job);

/// The path, from the working folder or else from `beside`, if something is there; otherwise empty.
fs::path find_local(const std::string& path, const fs::path& beside);

}  // namespace stridewise::jobs
