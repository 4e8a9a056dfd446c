// A job from beginning to end.
#pragma once

#include <vector>

#include "jobs/launchers/launch_record.h"

namespace stridewise::jobs {

struct JobEnding {
  JobState state;
  Words loose_ends;  ///< what could not be removed or delivered, each with its remedy
};

/// Every command that the job would run if all went well.
std::vector<Words> planned_commands(const Job& job);

/// Runs the jobs at once, but those on ssh hosts in turn. Throws only before anything is created.
std::vector<JobEnding> run_jobs(const std::vector<PlannedJob>& jobs);

/// Waits for what still runs, then removes and delivers what is left. Throws while a launcher is at work.
JobEnding collect_job(const Job& job);

/// Ends the job, through its launcher if that is at work, and removes all that it holds.
JobEnding cancel_job(const Job& job);

}  // namespace stridewise::jobs
