// What a server is put under, and what its answers should meet.
#pragma once

#include <optional>
#include <string>

#include "config/config.h"

namespace stridewise::load {

struct Targets {
  std::optional<double> ttft_ms;  ///< the time to the first token
  std::optional<double> tpot_ms;  ///< the time for each later one

  bool are_set() const { return ttft_ms || tpot_ms; }
  bool are_met(double first_ms, double later_ms) const {
    return first_ms <= ttft_ms.value_or(first_ms) && later_ms <= tpot_ms.value_or(later_ms);
  }
};

struct Pressure {
  int concurrency = 0;      ///< the most requests in flight; 0 for no limit
  double request_rate = 0;  ///< Poisson arrivals a second; 0 for each as soon as there is room
  int requests = 0;
};

struct Workload {
  Pressure pressure;
  bool is_pressure_given = false;
  int prompt_tokens = 0;
  int output_tokens = 0;
  bool is_output_given = false;  ///< it then replaces a dataset's own lengths
  double shared_prefix = 0;
  std::string dataset_file;
  std::string endpoint;  ///< `auto`, `chat` or `completions`
  std::optional<double> temperature;
  int warmup_requests = 0;
  double stall_seconds = 0;
  Targets targets;
};

Workload workload_of(const Config& config);

/// "48 requests of 512 + 128 tokens, 8 at a time"
std::string workload_text(const Workload& workload, const Pressure& pressure);

/// "max_ttft_ms=500 and max_tpot_ms=50"
std::string targets_text(const Targets& targets);

}  // namespace stridewise::load
