// The parts of a sweep's row: `{"metrics": {numbers}, "dimensions": {strings}}`.
#pragma once

#include <string>

#include "base/json.h"
#include "lab/measure/lab.h"

namespace stridewise {

/// The flattened groups with keys in lower case. What is not a finite number is left out.
Json row_metrics(const Json& groups);

/// MaxText's dimensions, in its order and spelled as Python prints them, up to `config_json_string`.
Json maxtext_dimensions(const Config& config, const std::string& pair_id, const std::string& run_tag);

/// Our dimensions that are known even when nothing could be measured.
Json build_dimensions(const Config& config);

/// Those, and what really ran.
Json run_dimensions(const BenchSetup& setup, const Measurement& measurement);

}  // namespace stridewise
