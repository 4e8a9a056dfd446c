// What the microbenchmark is to time.
#pragma once

#include <optional>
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
  bool with_quality = false;    ///< whether to measure what the lossy settings cost
  std::optional<double> max_kl;

  int longest_prefill() const;
};

/// The value of a key such as `max_kl`, where a negative one means no limit.
std::optional<double> limit_of(const Config& config, std::string_view key);

/// Reads and checks the `inference_microbenchmark_*` keys, `cache_fill`, `profiler` and those of quality.
BenchPlan bench_plan(const Config& config, const EngineSettings& settings);

}  // namespace stridewise
