// The search of `tune`, and the files that it leaves: rows, the tuned config and its conclusion.
#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "base/files.h"
#include "lab/measure/engine_pool.h"
#include "lab/rows/row.h"
#include "lab/rows/row_log.h"
#include "lab/rows/run_files.h"
#include "lab/search/tuning/tuner.h"

namespace stridewise {

struct TuningRun {
  Json document;  ///< for --json. Its `config_file` is null if no settings meet the limits
  std::vector<Row> rows;
  fs::path folder;
};

/// The budget counts from `began`, on the machine's clock.
TuningRun run_tuning(const Config& config, const Machine& machine, double began);

/// The folder of a run of `tune`. It is opened first, so that one that cannot be written costs no search.
class TuningFiles {
 public:
  explicit TuningFiles(const Config& config);

  fs::path config_file() const { return folder_ / "tuned.yml"; }

  /// `yaml` is written unless nothing meets the limits.
  TuningRun save(Tuning tuning, Json document, const std::string& yaml);

 private:
  RunFiles files_;
  fs::path folder_;
  RowLog log_;
};

}  // namespace stridewise
