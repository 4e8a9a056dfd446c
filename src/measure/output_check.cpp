#include "measure/output_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "inference/logits.h"
#include "measure/quality.h"
#include "measure/random_tokens.h"

namespace stridewise {
namespace {

std::set<int> probed_slots(int slots) { return {0, slots / 2, slots - 1}; }

// A large prefix is not allocated for the check's sake alone.
bool probes_prompts(const BenchSetup& setup) {
  constexpr int64_t kLargestSparePrefix = 64'000'000;
  return !setup.plan.prefill_lengths.empty() || setup.engine_bytes().prefix <= kLargestSparePrefix;
}

void keep_row(std::span<const float> logits, LogitRows& rows) {
  rows.emplace_back(logits.begin(), logits.end());
}

void probe_forced_step(Engine& engine, const BenchSetup& setup, LogitRows& rows) {
  const std::set<int> slots = probed_slots(setup.settings.slots);
  for (const int slot : slots) {
    engine.set_next_token(slot, random_tokens(1, setup.architecture().vocab, rows.size() + slot).front());
  }
  engine.generate();
  for (const int slot : slots) keep_row(engine.logits(slot), rows);
}

void probe_prompts(Engine& engine, const BenchSetup& setup, LogitRows& rows) {
  constexpr std::array kLengths = {35, 3, 18};  // none is a multiple of a vector's width
  constexpr int kSteps = 3;
  const std::unique_ptr<Prefix> prefix = engine.make_prefix();
  size_t prompt = 0;
  for (const int slot : probed_slots(setup.settings.slots)) {
    const int length = std::min(kLengths.at(prompt++), setup.settings.prefill_capacity);
    engine.prefill(random_tokens(length, setup.architecture().vocab, slot), *prefix);
    keep_row(prefix->logits(), rows);
    engine.insert(*prefix, slot);
  }
  for (int step = 0; step < std::min(kSteps, setup.settings.ar_capacity); ++step) {
    probe_forced_step(engine, setup, rows);
  }
}

double relative_distance(std::span<const float> reference, std::span<const float> logits) {
  const double centre =
      std::accumulate(reference.begin(), reference.end(), 0.0) / static_cast<double>(reference.size());
  double error = 0;
  double spread = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    error += std::pow(double{logits[i]} - reference[i], 2);
    spread += std::pow(reference[i] - centre, 2);
  }
  if (!std::isfinite(error)) return std::numeric_limits<double>::infinity();
  return error == 0 ? 0 : std::sqrt(error / spread);
}

// Layouts sum in different orders. Where values are then rounded, a difference in the last bit can flip a
// rounding, and later layers spread that until it is as large as the rounding noise itself.
double distance_tolerance(const BenchSetup& setup) {
  const auto cache_has = [&](CacheType type) {
    return setup.settings.key_type == type || setup.settings.value_type == type;
  };
  if (cache_has(CacheType::int4)) return 0.4;
  const bool quantized_weights =
      !weight_settings(setup.config).quantization.empty() || !is_float(setup.session->model().stored_type);
  if (quantized_weights || cache_has(CacheType::int8)) return 0.2;
  if (cache_has(CacheType::bf16) || cache_has(CacheType::f16)) return 0.05;
  return 0.001;
}

}  // namespace

BenchSetup in_default_layout(BenchSetup setup) {
  const EngineSettings defaults;
  setup.settings.prefill_order = defaults.prefill_order;
  setup.settings.ar_order = defaults.ar_order;
  setup.settings.compute_order = defaults.compute_order;
  setup.settings.reshape_q = defaults.reshape_q;
  setup.settings.attention = defaults.attention;
  return setup;
}

bool probes_agree(const BenchSetup& first, const BenchSetup& second) {
  const auto inputs = [](const BenchSetup& setup) {
    return std::tuple(setup.settings.slots, setup.settings.prefill_capacity, setup.settings.ar_capacity,
                      setup.plan.generate, setup.plan.cache_fill, probes_prompts(setup));
  };
  return round_alike(first, second) && inputs(first) == inputs(second);
}

LogitRows probe_logits(Workload& workload, const BenchSetup& setup) {
  LogitRows rows;
  if (probes_prompts(setup)) probe_prompts(workload.engine(), setup, rows);
  if (setup.plan.generate) {
    workload.fill();
    probe_forced_step(workload.engine(), setup, rows);
  }
  return rows;
}

OutputCheck check_output(const LogitRows& reference, const LogitRows& logits, const BenchSetup& setup) {
  OutputCheck check{.tolerance = distance_tolerance(setup)};
  LogitDistance divergence;
  for (size_t row = 0; row < reference.size(); ++row) {
    check.distance = std::max(check.distance, relative_distance(reference[row], logits[row]));
    divergence.add(reference[row], logits[row]);
  }
  check.kl = divergence.mean_kl();
  return check;
}

}  // namespace stridewise
