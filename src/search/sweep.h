// Measuring every point of a sweep in turns with an anchor, losing nothing.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "measure/lab.h"
#include "search/points.h"

namespace stridewise {

struct SweepResult {
  std::vector<SweepPoint> points;
  std::vector<Json> rows;  ///< one for each point
  Overrides anchor;        ///< what the anchor adds to the sweep's config
  std::filesystem::path folder;
};

/// Each row's dimension `status` is `ok`, `wrong`, `over_max_kl`, `oom` or `failed`, and `reason` says why.
SweepResult sweep(const Config& given, Lab& lab);

}  // namespace stridewise
