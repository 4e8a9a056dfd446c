// The rows of xlml's three BigQuery tables, which the history has too.
#pragma once

#include <cstdint>
#include <string>

#include "base/digest.h"

namespace stridewise {

enum class JobStatus { success = 0, failed = 1, missed = 2 };

struct XlmlJob {
  std::string uuid;
  std::string timestamp;  ///< UTC, as `2025-01-28 17:05:00`
  std::string owner;
  std::string name;
  JobStatus status = JobStatus::success;  ///< the whole job's, even on a row that ran out of memory
};

/// The row of `job_history` for one line of a job's results, counted from 0. That line's rows of
/// `metric_history` and `metadata_history` have its `uuid` as their `job_uuid`.
inline XlmlJob job_of_line(XlmlJob job, int64_t line) {
  job.uuid = sha256_text(job.uuid + std::to_string(line));
  return job;
}

}  // namespace stridewise
