// What is sent to every worker of a job: scripts, inputs, and the build.
#pragma once

#include <map>
#include <string>

#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// As the sweep sees them from a worker's `work/`. A file that travels keeps its absolute path below the
/// first.
inline constexpr std::string_view kWorkerFiles = "../payload/files";
inline constexpr std::string_view kWorkerRunName = "run";

/// The generated scripts and the small inputs, by name.
std::map<std::string, std::string> payload_texts(const PlannedJob& planned);

/// Slurm's nodes read the folder; other workers are sent the archive, which holds it as `payload/`.
fs::path payload_folder(const Job& job);
fs::path payload_archive(const Job& job);

void write_payload(const PlannedJob& planned);

/// The seconds after which a worker ends by itself.
std::string worker_seconds(const Job& job);

}  // namespace stridewise::jobs
