// What the microbenchmark is to time.
#pragma once

#include <vector>

#include "config/config.h"
#include "engine/settings.h"

namespace stridewise {

struct BenchPlan {
  std::vector<int> prefill_lengths;     ///< empty without the prefill stage
  std::vector<int> first_token_counts;  ///< empty without the prefill-multisampling stage
  bool generate = false;
  int cache_fill = 0;  ///< tokens in each slot before a timed step
  int iterations = 10;
  bool profile = false;
  bool device_profile = false;  ///< by the plugin's own profiler too

  int longest_prefill() const;
};

/// Reads and checks the `inference_microbenchmark_*` keys, `cache_fill` and `profiler`.
BenchPlan bench_plan(const Config& config, const EngineSettings& settings);

}  // namespace stridewise
