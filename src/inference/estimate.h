// Sizes and fit, from a model's description alone.
#pragma once

#include <cstdint>
#include <functional>

#include "inference/session.h"

namespace stridewise {

struct Estimate {
  int64_t parameters = 0;
  WeightSizes weights;
  EngineBytes engine;
  int64_t available_bytes = 0;
  int largest_batch = 0;   ///< at the settings' lengths; 0 if none fits
  int largest_length = 0;  ///< `max_target_length`, at the settings' batch; 0 if none fits

  int64_t total_bytes() const { return weights.bytes + engine.total(); }
  bool fits() const { return total_bytes() <= available_bytes; }
};

Estimate estimate(const Session& session, const EngineSettings& settings, int64_t available_bytes);

/// The largest n from 1 to `limit` that fits, or 0. Whatever is below a number that fits must fit too.
int largest_fitting(int limit, const std::function<bool(int)>& fits);

}  // namespace stridewise
