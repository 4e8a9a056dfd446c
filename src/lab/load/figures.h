// What a run of requests comes to, under the names of vLLM's and JetStream's benchmarks.
#pragma once

#include "lab/load/client.h"
#include "lab/load/workload.h"
#include "lab/measure/statistics.h"
#include "lab/rows/row.h"

namespace stridewise::load {

/// The dimensions that hold each latency at every fifth percentile.
inline constexpr const char* kTtftQuantiles = "ttft_ms_list";
inline constexpr const char* kTpotQuantiles = "tpot_ms_list";

/// Only completed requests are timed.
struct Figures {
  int sent = 0;
  int completed = 0;
  int good = 0;           ///< completed within the targets
  int short_answers = 0;  ///< completed with fewer tokens than were asked for
  std::array<int, kFailureNames.size()> failures{};
  std::array<std::string, kFailureNames.size()> first_causes;
  double seconds = 0;
  double client_lag_ms = 0;
  double output_tokens = 0;
  /// Output tokens a second until the last request was sent, so without the tail in which a crowd thins out.
  double steady_throughput = 0;
  std::optional<double> prompt_tokens;  ///< if the server counts them
  std::optional<double> cached_tokens;
  Samples ttft_ms;  ///< each of these is sorted
  Samples tpot_ms;
  Samples itl_ms;
  Samples e2el_ms;

  int failed() const { return sent - completed; }
  double good_share() const { return static_cast<double>(good) / sent; }
};

Figures figures_of(const Traffic& traffic, const Targets& targets);

/// Between the two nearest of the sorted values, as NumPy has it. 0 without any.
double quantile(const Samples& sorted, double share);

std::vector<Metric> metrics_of(const Figures& figures, const Pressure& pressure);
Overrides distributions_of(const Figures& figures);

/// "3 of 48 requests failed: 2 cut (the first cause), 1 stalled (...)"
std::string failures_text(const Figures& figures);

/// What casts doubt on the figures, failures aside.
std::vector<std::string> doubts_about(const Figures& figures);

std::string figures_text(const Figures& figures, const Targets& targets);

}  // namespace stridewise::load
