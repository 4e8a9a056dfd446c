// The workers' rows as those of one sweep.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "jobs/launchers/launch_record.h"
#include "lab/search/sweep.h"

namespace stridewise::jobs {

struct WorkerSpeed {
  int part = 0;
  std::string host;
  Json common;                   ///< its row of the common point
  double tokens_per_second = 0;  ///< there; 0 if that point did not run
  double ratio = 0;              ///< to the median of the workers
};

struct Merged {
  /// The rows in the order of their points. For our own sweep also their points and their anchor.
  SweepResult sweep;
  std::vector<WorkerSpeed> speeds;
  Words warnings;
  std::string fault;  ///< why these rows cannot pass for one whole sweep; empty if they can
};

/// Keeps the points beside the job, for `merge_rows` to check the rows against.
void save_points(const Job& job, const std::vector<SweepPoint>& points);

/// Of each shard, the attempt that came furthest.
std::vector<Attempt> best_attempts(const JobState& state);

Merged merge_rows(const JobState& state);

/// The dimensions that name the job and its build, where the row does not have them.
void label_row(Json& row, const Job& job);

}  // namespace stridewise::jobs
