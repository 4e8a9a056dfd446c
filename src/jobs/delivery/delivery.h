// Sending a concluded job's results on: to the history, the bucket and BigQuery.
#pragma once

#include <vector>

#include "jobs/launchers/launch_record.h"

namespace stridewise::jobs {

/// Tries every destination that does not have them yet, and returns what failed.
Words deliver(LaunchRecord& record);

bool is_delivered(const JobState& state);

std::vector<Words> delivery_commands(const Job& job);

}  // namespace stridewise::jobs
