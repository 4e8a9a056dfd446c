// Measuring every point of a sweep in turns with an anchor, losing nothing.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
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

/// How a process that may die in a plugin tells of its tasks, and learns of those that killed its
/// forerunners.
struct Aborts {
  std::function<void(const std::string&)> announce = [](const std::string&) {};
  std::map<std::string, std::string> endings;  ///< by task
};

/// What `inference_metadata_file` holds; nothing without that key.
Metadata sweep_metadata(const Config& config);

/// Each row's dimension `status` is `ok`, `wrong`, `over_max_kl`, `oom` or `failed`, and `reason` says why.
SweepResult sweep(const Config& given, Lab& lab, const Aborts& aborts = {});

}  // namespace stridewise
