// The loop over a sweep's points: their rows on the disk, and which of them a repeated command can take up.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "lab/measure/points.h"
#include "lab/rows/row_log.h"
#include "lab/rows/run_files.h"

namespace stridewise {

/// One time through a sweep's points. Repeating a finished sweep starts the next pass.
struct SweepPass {
  int number = 1;
  std::map<size_t, Row> rows;  ///< by point
};

struct SweepResult {
  std::vector<SweepPoint> points;
  std::vector<Row> rows;  ///< one for each point
  Overrides anchor;       ///< what the anchor adds to the sweep's config
  fs::path folder;
  /// Until this file is removed the pass counts as unfinished even with all its rows, so a kill before the
  /// closing files are written costs no measurement.
  fs::path unsaved_mark;
};

/// Holds `results.jsonl` in the run's folder.
class Journal {
 public:
  /// Takes up this sweep's unfinished pass if there is one. A `run_name` that came from the clock gives way
  /// to that of the latest such run of this sweep, if that is unfinished.
  Journal(const Config& config, std::vector<SweepPoint> points);

  /// The config with the run's name fixed.
  const Config& config() const { return config_; }
  const fs::path& folder() const { return folder_; }
  const std::map<size_t, Row>& rows() const { return pass_.rows; }

  /// Ratios compare only against one anchor, so a resumed sweep keeps the one that its measured rows have.
  std::optional<Overrides> recorded_anchor() const;

  /// The config of a point whose files go to this folder below the run's.
  Config config_of(const SweepPoint& point, const std::string& folder) const;

  /// Calls `run` for each point of `order` that has no row yet, and records its row before the next begins.
  /// `run` writes the point's files, so a point that has a row has those too.
  SweepResult complete(const std::string& activity, std::span<const size_t> order,
                       const std::function<Row(const SweepPoint&, const Config&, const SweepPlace&)>& run);

 private:
  std::vector<SweepPoint> points_;
  std::string sweep_id_;
  RunFiles given_;
  std::string name_;
  Config config_;
  fs::path folder_;
  RowLog log_;
  SweepPass pass_;
};

}  // namespace stridewise
