// The rows of xlml's three BigQuery tables, which the history has too.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace stridewise {

enum class JobStatus { success = 0, failed = 1, missed = 2 };

struct XlmlJob {
  std::string uuid;
  std::string timestamp;  ///< UTC, as `2025-01-28 17:05:00`
  std::string owner;
  std::string name;
  JobStatus status = JobStatus::success;  ///< the whole job's, even on a row that ran out of memory
};

/// What one line of results adds to the tables. Each metric and metadata row has `job.uuid` as its
/// `job_uuid`.
struct XlmlRows {
  XlmlJob job;                                          ///< the row of `job_history`, with the line's id
  std::vector<std::pair<std::string, double>> metrics;  ///< of `metric_history`
  std::vector<std::pair<std::string, std::string>> metadata;  ///< of `metadata_history`
};

/// `line` counts from 0. Metrics that are not finite numbers are dropped.
XlmlRows xlml_rows(const XlmlJob& job, int64_t line, const Json& row);

}  // namespace stridewise
