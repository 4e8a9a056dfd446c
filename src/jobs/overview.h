// Finding recorded jobs, and saying how they stand.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "jobs/launchers/launch_record.h"

namespace stridewise::jobs {

/// The jobs that a word names, oldest first and never none: by id or the start of one, by name, by
/// `test_name`, by job file or by folder. An empty word names all. Throws InputError for any other.
std::vector<JobState> find_jobs(const std::string& word);

/// Those that were started together with the last.
std::vector<JobState> latest_launch(std::vector<JobState> states);

/// Whether it has not ended, or has left something.
bool is_unfinished(const JobState& state);

std::string status_text(const JobState& state, bool with_shards);
Json status_json(const JobState& state);

struct WorkerLog {
  std::string name;
  std::string text;
};

/// From this machine, or from the workers that still run.
std::vector<WorkerLog> read_logs(const JobState& state);

}  // namespace stridewise::jobs
