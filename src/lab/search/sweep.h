// Measuring every point of a sweep in turns with an anchor, losing nothing.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "lab/measure/lab.h"
#include "lab/measure/points.h"
#include "lab/search/aborts.h"

namespace stridewise {

struct SweepResult {
  std::vector<SweepPoint> points;
  std::vector<Json> rows;  ///< one for each point
  Overrides anchor;        ///< what the anchor adds to the sweep's config
  std::filesystem::path folder;
  std::filesystem::path unsaved_mark;  ///< to be removed once the closing files are written; may be empty
};

/// What `inference_metadata_file` holds; nothing without that key.
Metadata sweep_metadata(const Config& config);

/// Each row's dimension `status` is `ok`, `wrong`, `over_max_kl`, `oom` or `failed`, and `reason` says why.
SweepResult sweep(const Config& given, Lab& lab, const Aborts& aborts = {});

}  // namespace stridewise
