// A measurement as MaxText's result object, with our own keys added.
#pragma once

#include "base/json.h"
#include "lab/measure/lab.h"

namespace stridewise {

/// The group `machine`.
Json limits_json(const cpu::Limits& limits);

/// Groups of numbers: MaxText's in its order, then `check`, `quality`, `anchor`, `machine` and `memory`.
Json result_groups(const BenchSetup& setup, const Measurement& measurement);

/// One level of keys, each its path joined by `_`.
Json flatten_groups(const Json& groups);

/// What `bench --json` and the log file hold: the groups, `flattened_results`, raw samples and `dimensions`.
Json result_document(const BenchSetup& setup, const Measurement& measurement, const Overrides& dimensions);

}  // namespace stridewise
