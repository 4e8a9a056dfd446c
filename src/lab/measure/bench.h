// Measuring one config, as the `bench` command and the library do.
#pragma once

#include <nlohmann/json.hpp>

#include "lab/measure/outcome.h"

namespace stridewise {

struct Benchmark {
  Outcome outcome;  ///< always with a measurement
  Json groups;
  Row row;
  Json document;  ///< what `bench --json` prints
};

/// Writes no file.
Benchmark run_benchmark(const Config& config);

}  // namespace stridewise
