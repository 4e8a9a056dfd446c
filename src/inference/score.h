// The log-probability of a known text, through prefill and then decode steps.
#pragma once

#include <optional>
#include <vector>

#include "config/config.h"
#include "engine/engine.h"
#include "inference/logits.h"

namespace stridewise {

/// How a run differs from the same run in exact mode.
struct ExactComparison {
  LogitDistance distance;
  double perplexity = 0;  ///< of exact mode
};

struct Scored {
  std::vector<double> logprobs;  ///< of every token after the prefilled ones, window after window
  double perplexity = 0;
  int64_t windows = 0;
  int window_length = 0;
  int prefill_length = 0;
  int slots = 0;                         ///< windows that ran side by side
  std::optional<ExactComparison> exact;  ///< with `compare_exact`
  EngineInfo engine;
};

/// Scores `text_file` or `tokens_file`.
Scored score(const Config& config);

}  // namespace stridewise
