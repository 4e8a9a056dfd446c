// The workers' rows as those of one sweep.
#pragma once

#include <string>
#include <vector>

#include "jobs/launchers/launch_record.h"
#include "lab/search/sweep.h"

namespace stridewise::jobs {

struct WorkerSpeed {
  int part = 0;
  std::string host;
  Row common;                    ///< its row of the common point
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

/// Under MaxText's names of any era; 0 if the row has none.
double tokens_per_second(Row row);

/// The dimensions that name the job and its build, where the row does not have them.
void label_row(Row& row, const Job& job);

}  // namespace stridewise::jobs
