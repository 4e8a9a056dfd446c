// The search of `tune`, and the files that it leaves: rows, the tuned config and its conclusion.
#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "base/files.h"
#include "lab/measure/engine_pool.h"
#include "lab/rows/row.h"

namespace stridewise {

struct TuningRun {
  Json document;  ///< for --json. Its `config_file` is null if no settings meet the limits
  std::vector<Row> rows;
  fs::path folder;
};

/// The budget counts from `began`, on the machine's clock.
TuningRun run_tuning(const Config& config, const Machine& machine, double began);

}  // namespace stridewise
