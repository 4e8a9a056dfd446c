// What a job has created and how far it has come. It is on the disk before anything is created, so a job
// can be followed, ended and delivered after its launcher is gone.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/files.h"
#include "jobs/spec/job.h"

namespace stridewise::jobs {

struct JobState {
  Job job;
  std::vector<Attempt> attempts;

  std::string ended_at;  ///< UTC. Once it is set, the report and these three never change
  int status = 0;        ///< xlml's `job_status`
  int exit_status = 0;
  std::string reason;

  Words delivered;  ///< the destinations that have the results

  bool holds_anything() const;
};

/// `$STRIDEWISE_JOBS`, or else `stridewise/jobs` below `$XDG_STATE_HOME`.
fs::path records_folder();

/// Every job, oldest first.
std::vector<JobState> read_records();

/// Whether a process is at work on the job.
bool is_attended(const Job& job);

/// Creating this file asks that process to cancel the job.
fs::path cancel_request(const Job& job);

/// A job's record, for the one process that may change it. Any thread may use it.
class LaunchRecord {
 public:
  static std::unique_ptr<LaunchRecord> create(const Job& job);
  /// Null while another process has it.
  static std::unique_ptr<LaunchRecord> take(const Job& job);

  const Job& job() const { return state_.job; }
  JobState state() const;

  /// These return once the change is on the disk.
  void change(const std::function<void(JobState&)>& edit);
  void save(const Attempt& attempt);

 private:
  LaunchRecord(Descriptor lock, JobState state) : lock_(std::move(lock)), state_(std::move(state)) {}

  Descriptor lock_;
  mutable std::mutex mutex_;
  JobState state_;
};

}  // namespace stridewise::jobs
