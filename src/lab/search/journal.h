// A sweep's rows on the disk, and which of them a repeated command can take up.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "lab/measure/points.h"
#include "lab/rows/row_log.h"

namespace stridewise {

/// One time through a sweep's points. Repeating a finished sweep starts the next pass.
struct SweepPass {
  int number = 1;
  std::map<size_t, Json> rows;  ///< by point
};

/// Holds `results.jsonl` in the run's folder. Rows alone say how far a sweep has come: they carry a hash of
/// its config and points (`sweep_id`), the pass (`sweep_pass`) and their place (`sweep_point`).
class Journal {
 public:
  /// Takes up this sweep's unfinished pass if there is one. A `run_name` that came from the clock gives way
  /// to that of the latest such run of this sweep, if that is unfinished.
  Journal(const Config& config, const std::vector<SweepPoint>& points);

  /// The config with the run's name fixed.
  const Config& config() const { return config_; }
  const std::map<size_t, Json>& rows() const { return pass_.rows; }

  void record(size_t point, Json row);

  /// Leaves a mark in the run's folder and returns its path. Until that is removed the pass counts as
  /// unfinished even with all its rows, so a kill before the closing files are written costs no measurement.
  std::filesystem::path mark_unsaved() const;

 private:
  std::string sweep_id_;
  Config config_;
  RowLog log_;
  SweepPass pass_;
};

}  // namespace stridewise
