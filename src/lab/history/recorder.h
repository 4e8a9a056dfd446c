// Writing rows into the history.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "lab/history/database.h"
#include "lab/history/point_settings.h"
#include "lab/history/run.h"
#include "lab/history/xlml_tables.h"

namespace stridewise {

struct RecordedCounts {
  int64_t runs = 0;   ///< new ones
  int64_t added = 0;  ///< points
  int64_t known = 0;  ///< points that were there already
};

/// Records the rows of one source, a file or a command's result, in as many calls as suits the caller.
///
/// A row is known by its content and by how many equal rows came before it in its source. So a source adds
/// nothing the second time, one that has grown adds its new rows, and equal rows within one are all kept.
class Recorder {
 public:
  /// With `job`, the source is that one job, and its rows get the ids, owner, name and status of BigQuery's.
  Recorder(const Database& database, std::string command, std::optional<XlmlJob> job = std::nullopt)
      : database_(database), command_(std::move(command)), job_(std::move(job)) {}

  /// Stores clean rows in one transaction. Row `i` belongs to `runs[run_of_row[i]]`.
  void add(std::span<const Row> rows, std::span<const size_t> run_of_row, std::span<const RunInfo> runs);

  const RecordedCounts& counts() const { return counts_; }

 private:
  std::vector<std::string> fingerprints(std::span<const Row> rows, std::span<const size_t> run_of_row);

  const Database& database_;
  std::string command_;
  std::optional<XlmlJob> job_;
  std::map<std::string, int64_t> occurrences_;
  std::map<size_t, std::string> first_measured_;  // by run: the digest of its first row with metrics
  std::map<size_t, int64_t> stored_runs_;
  RecordedCounts counts_;
};

/// Records every row of a result file.
RecordedCounts import_file(const Database& database, const fs::path& file,
                           DateOrder date_order = DateOrder::unknown);

/// What `series.digest` holds.
std::string series_digest(const PointSettings& settings);

}  // namespace stridewise
