#include "inference/estimate.h"

#include <algorithm>

#include "model/tensors.h"

namespace stridewise {
namespace {

constexpr int kSearchLimit = 1 << 30;

EngineSettings with_length(EngineSettings settings, int length) {
  settings.prefill_capacity = std::min(settings.prefill_capacity, length - 1);
  settings.ar_capacity = length - settings.prefill_capacity;
  return settings;
}

}  // namespace

int largest_fitting(int limit, const std::function<bool(int)>& fits) {
  int low = 0;
  while (low < limit) {
    const int middle = limit - (limit - low) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      limit = middle - 1;
    }
  }
  return low;
}

Estimate estimate(const Session& session, const EngineSettings& settings, int64_t available_bytes) {
  const Architecture& architecture = session.architecture();
  Estimate result{.parameters = parameter_count(architecture),
                  .weights = session.weight_sizes(),
                  .engine = session.engine_bytes(settings),
                  .available_bytes = available_bytes};
  const auto fits = [&](const EngineSettings& tried) {
    return result.weights.bytes + session.engine_bytes(tried).total() <= available_bytes;
  };

  result.largest_batch = largest_fitting(kSearchLimit, [&](int slots) {
    EngineSettings tried = settings;
    tried.slots = slots;
    return fits(tried);
  });

  // The shortest length is 2: one token prefilled and one generated.
  const int longest = architecture.learned_positions > 0 ? architecture.learned_positions : kSearchLimit;
  const int beyond_one =
      largest_fitting(longest - 1, [&](int n) { return fits(with_length(settings, n + 1)); });
  result.largest_length = beyond_one == 0 ? 0 : beyond_one + 1;
  return result;
}

}  // namespace stridewise
