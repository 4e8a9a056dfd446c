// A job's verdict and its files on this machine, which come before any upload.
#pragma once

#include "jobs/launchers/launch_record.h"

namespace stridewise::jobs {

fs::path report_file(const Job& job);

/// The ranking and the workers' speeds, for people.
fs::path summary_file(const Job& job);

/// Merges the rows, writes the files and records the verdict, unless that has been done. A job without rows
/// gets one that says why. `failure` is one that belongs to no shard.
void conclude(LaunchRecord& record, const std::string& failure = "");

}  // namespace stridewise::jobs
