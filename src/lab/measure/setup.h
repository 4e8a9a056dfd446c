#pragma once

#include <cstdint>

#include "inference/session.h"
#include "lab/measure/plan.h"

namespace stridewise {

/// A config that has been checked and can be measured. Making one allocates nothing large.
struct BenchSetup {
  Config config;
  Session* session = nullptr;  ///< shared by all setups that hold the same weights the same way
  EngineSettings settings;
  BenchPlan plan;

  const Architecture& architecture() const { return session->architecture(); }
  const WeightSettings& weights() const { return session->held_as(); }
  EngineBytes engine_bytes() const { return session->engine_bytes(settings); }
  int64_t total_bytes() const { return session->weight_sizes().bytes + engine_bytes().total(); }

  /// Tokens in the call that points are compared by: a step if that is timed, else the longest prefill.
  int ranked_tokens() const { return plan.generate ? settings.slots : plan.longest_prefill(); }
};

}  // namespace stridewise
