#include "lab/measure/output_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "inference/logits.h"
#include "lab/measure/quality.h"
#include "lab/measure/random_tokens.h"

namespace stridewise {
namespace {

constexpr std::array kProbeLengths = {35, 7, 18};           // none is a multiple of a vector's width
constexpr std::array kCompiledProbeLengths = {35, 33, 34};  // padded alike, so one program takes them all
constexpr int kProbeSteps = 3;

// Made-up keys and values put a trained model in states that it has never met, where it magnifies rounding
// errors many times over. So this step shows only a gross fault, and `ReferenceChecker` judges the timed
// length.
constexpr double kFilledMagnification = 100;

std::set<int> probed_slots(int slots) { return {0, slots / 2, slots - 1}; }

void keep_row(std::span<const float> logits, LogitRows& rows) {
  rows.emplace_back(logits.begin(), logits.end());
}

void take_forced_step(Engine& engine, const BenchSetup& setup, int step) {
  for (const int slot : probed_slots(setup.settings.slots)) {
    engine.set_next_token(slot, random_tokens(1, setup.architecture().vocab, mix_bits(step) + slot).front());
  }
  engine.generate();
}

void probe_prompts(Engine& engine, const BenchSetup& setup, Probe& probe) {
  const std::set<int> slots = probed_slots(setup.settings.slots);
  const std::unique_ptr<Prefix> prefix = engine.make_prefix();
  const auto& lengths = setup.session->backend().name() == "cpu" ? kProbeLengths : kCompiledProbeLengths;
  for (const int slot : slots) {
    const int length = std::min(lengths.at(probe.prompts.size()), setup.settings.prefill_capacity);
    engine.prefill(random_tokens(length, setup.architecture().vocab, slot), *prefix);
    keep_row(prefix->logits(), probe.prompts);
    engine.insert(*prefix, slot);
  }
  for (int step = 0; step < std::min(kProbeSteps, setup.settings.ar_capacity); ++step) {
    take_forced_step(engine, setup, step);
    for (const int slot : slots) keep_row(engine.logits(slot), probe.steps[slot]);
  }
}

// A single position can lie on a knife's edge, such as a router's choice, so the median counts.
double group_distance(const LogitRows& reference, const LogitRows& rows) {
  std::vector<double> distances(rows.size());
  std::ranges::transform(reference, rows, distances.begin(), relative_distance);
  if (std::ranges::any_of(distances, [](double distance) { return std::isinf(distance); })) {
    return std::numeric_limits<double>::infinity();
  }
  return median_interval(distances).value;
}

bool has_quantized_weights(const BenchSetup& setup) {
  return !setup.weights().quantization.empty() || !is_float(setup.session->model().stored_type);
}

// Layouts sum in different orders. Where values are then rounded, a difference in the last bit can flip a
// rounding, and later layers spread that until it is as large as the rounding noise itself.
double distance_tolerance(const BenchSetup& setup) {
  const auto cache_has = [&](CacheType type) {
    return setup.settings.key_type == type || setup.settings.value_type == type;
  };
  if (cache_has(CacheType::int4)) return 0.5;
  if (has_quantized_weights(setup) || cache_has(CacheType::int8)) return 0.3;
  if (cache_has(CacheType::bf16) || cache_has(CacheType::f16)) return 0.05;
  return 0.001;
}

// The setup itself; but where that would allocate a large prefix for the check alone, one with short caches.
BenchSetup sized_for_probe(BenchSetup setup) {
  constexpr int64_t kLargestSparePrefix = 64'000'000;
  if (!setup.plan.prefill_lengths.empty() || setup.engine_bytes().prefix <= kLargestSparePrefix) return setup;
  EngineSettings& settings = setup.settings;
  settings.prefill_capacity = std::min(settings.prefill_capacity, std::ranges::max(kProbeLengths));
  settings.ar_capacity = std::min(settings.ar_capacity, kProbeSteps);
  setup.plan.cache_fill = std::min(setup.plan.cache_fill, settings.prefill_capacity);
  return setup;
}

Probe probe_logits(Workload& workload, const BenchSetup& setup) {
  Probe probe;
  Engine& engine = workload.engine();
  probe_prompts(engine, setup, probe);
  if (setup.plan.generate) {
    workload.fill();
    take_forced_step(engine, setup, kProbeSteps);
    for (const int slot : probed_slots(setup.settings.slots)) keep_row(engine.logits(slot), probe.filled);
  }
  return probe;
}

}  // namespace

std::string distance_text(const OutputCheck& check) {
  const auto text = [](const char* other, double distance, double tolerance) {
    return fmt::format("from {} by {:.3g}% (rounding explains up to {:.3g}%)", other, 100 * distance,
                       100 * tolerance);
  };
  const std::string layouts = text("the default layout's", check.distance, check.tolerance);
  if (!check.reference) return "the logits differ " + layouts;
  const std::string plain =
      fmt::format("those of plain loops, at up to {} positions,", check.reference->length);
  return fmt::format("the logits differ {} and {}",
                     text(plain.c_str(), check.reference->distance, check.reference->tolerance), layouts);
}

BenchSetup in_default_layout(BenchSetup setup) {
  const EngineSettings defaults;
  setup.settings.prefill_order = defaults.prefill_order;
  setup.settings.ar_order = defaults.ar_order;
  setup.settings.prefill_value_order = setup.settings.ar_value_order = std::nullopt;
  setup.settings.compute_order = defaults.compute_order;
  setup.settings.reshape_q = defaults.reshape_q;
  setup.settings.attention = defaults.attention;
  return setup;
}

bool probes_agree(const BenchSetup& first, const BenchSetup& second) {
  const auto inputs = [](const BenchSetup& setup) {
    return std::tuple(setup.settings.slots, setup.settings.prefill_capacity, setup.settings.ar_capacity,
                      setup.plan.generate, setup.plan.cache_fill, setup.plan.prefill_lengths.empty());
  };
  return round_alike(first, second) && inputs(first) == inputs(second);
}

Config on_anchors_isa(const Config& config, const EnginePool& pool) {
  const std::optional<BenchSetup>& anchor = pool.anchor_setup();
  return anchor ? config.with({{"isa", anchor->weights().isa}}) : config;
}

Probe OutputChecker::probe(const BenchSetup& setup) {
  const BenchSetup probed = sized_for_probe(setup);
  Probe probe = probe_logits(pool_.open(probed), probed);
  if (probed.engine_bytes().cache != setup.engine_bytes().cache) pool_.select(setup);
  return probe;
}

const Probe& OutputChecker::reference_for(const BenchSetup& probed) {
  if (!reference_ || !probes_agree(reference_->first, probed)) {
    reference_.reset();
    BenchSetup plain = in_default_layout(probed);
    if (!has_quantized_weights(probed)) {  // instruction sets choose different codes
      plain.config = on_anchors_isa(probed.config, pool_);
      plain.session = pool_.prepare(plain.config).session;
    }
    reference_.emplace(probed, probe_logits(pool_.open(plain), plain));
  }
  return reference_->second;
}

OutputCheck OutputChecker::check(const BenchSetup& setup, const Probe& probe) {
  const Probe& reference = reference_for(sized_for_probe(setup));
  double distance = std::max(group_distance(reference.prompts, probe.prompts),
                             group_distance(reference.filled, probe.filled) / kFilledMagnification);
  LogitDistance divergence;
  for (const auto& [slot, rows] : probe.steps) {
    const LogitRows& expected = reference.steps.at(slot);
    distance = std::max(distance, group_distance(expected, rows));
    for (size_t step = 0; step < rows.size(); ++step) divergence.add(expected[step], rows[step]);
  }
  OutputCheck check{.distance = distance, .tolerance = distance_tolerance(setup), .kl = divergence.mean_kl()};
  if (pool_.machine().load_miniature) check.reference = against_plain_loops_.check(setup);
  return check;
}

}  // namespace stridewise
