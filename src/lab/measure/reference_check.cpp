#include "lab/measure/reference_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "backends/made_up.h"
#include "base/text.h"
#include "inference/plain_model.h"
#include "lab/measure/random_tokens.h"

namespace stridewise {
namespace {

constexpr int kShortPrompt = 35;  // no multiple of a vector's width
constexpr int kStepsAfterPrompt = 2;

// Each is about twice the largest distance that such rounding gave, over all families and back ends.
double reference_tolerance(const BenchSetup& setup) {
  const auto cache_has = [&](CacheType type) {
    return setup.settings.key_type == type || setup.settings.value_type == type;
  };
  const std::vector<QuantizationRule>& rules = setup.weights().rules;
  const bool four_bit_weights = std::ranges::any_of(
      rules, [](const QuantizationRule& rule) { return rule.quantization.weight_bits == 4; });
  // The CPU's scale for every 32 weights holds the miniature's exactly. XLA's scale for a whole row does not.
  if ((four_bit_weights && setup.session->backend().name() == "xla") || cache_has(CacheType::int4))
    return 0.7;
  // A norm after attention magnifies its rounding.
  if (!rules.empty() || !is_float(setup.session->model().stored_type))
    return setup.architecture().layers.front().post_mixer_norm ? 0.13 : 0.09;
  return setup.settings.dtype != ElementType::f32 || cache_has(CacheType::int8) ? 0.04 : 0.001;
}

std::set<int> prompt_lengths(const BenchSetup& setup) {
  std::set<int> lengths(setup.plan.prefill_lengths.begin(), setup.plan.prefill_lengths.end());
  lengths.insert(std::min(kShortPrompt, setup.settings.prefill_capacity));
  return lengths;
}

std::set<int> checked_slots(int slots) { return {0, slots / 2, slots - 1}; }

PlainPast made_up_past(const BenchSetup& setup, int slot) {
  const int prefilled = std::min(setup.plan.cache_fill, setup.settings.prefill_capacity);
  return {setup.plan.cache_fill,
          [=](int position, int head, std::span<float> key, std::span<float> value) {
            const int32_t seed = position < prefilled ? kPrefillSeed : kArSeed;
            const int place = position < prefilled ? position : position - prefilled;
            for (size_t dim = 0; dim < key.size(); ++dim) {
              key[dim] = made_up_value(seed, slot, place, head, dim);
              value[dim] = made_up_value(seed + kValuesSeed, slot, place, head, dim);
            }
          },
          setup.settings.length_with(0)};
}

struct OpenMiniature {
  std::unique_ptr<LoadedModel> loaded;
  std::unique_ptr<InstrumentedEngine> engine;
};

OpenMiniature open_miniature(const Machine& machine, const BenchSetup& setup, const Miniature& miniature) {
  WeightSettings weights = setup.weights();
  for (QuantizationRule& rule : weights.rules) rule.quantization.weight_clip = 1;  // a loss, and no fault
  EngineSettings settings = setup.settings;
  settings.sampling = {};
  settings.dump_folder.clear();
  settings.compile_options.erase("xla_dump_to");
  OpenMiniature open{machine.load_miniature(setup, miniature.architecture, *miniature.weights, weights)};
  open.engine = open.loaded->open(settings);
  return open;
}

}  // namespace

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

// Every prompt is the start of one sequence, so one plain pass answers for all. The shortest and the longest
// are then continued, in the first slot and the last.
double ReferenceChecker::prompt_distance(const BenchSetup& setup, const Miniature& miniature) {
  const std::set<int> lengths = prompt_lengths(setup);
  const int steps = std::min(kStepsAfterPrompt, setup.settings.ar_capacity);
  std::map<int, int> length_in_slot = {{0, *lengths.begin()}};
  length_in_slot[setup.settings.slots - 1] = *lengths.rbegin();
  const std::vector<int32_t> tokens =
      random_tokens(*lengths.rbegin() + steps, miniature.architecture.vocab, 0);

  std::vector<int> question(lengths.begin(), lengths.end());
  question.insert(question.end(),
                  {steps, miniature.architecture.is_long(setup.settings.length_with(0)) ? 1 : 0});
  Logits& expected = prompt_answers_[{setup.session, question}];
  if (expected.empty()) {
    std::set<int> wanted;
    for (const int length : lengths) {
      for (int step = 0; step <= steps; ++step) wanted.insert(length - 1 + step);
    }
    expected = plain_logits(miniature.architecture, *miniature.weights, tokens, wanted,
                            {.planned_length = setup.settings.length_with(0)});
  }

  const OpenMiniature open = open_miniature(pool_.machine(), setup, miniature);
  const std::unique_ptr<Prefix> prefix = open.engine->make_prefix();
  double worst = 0;
  for (const int length : lengths) {
    open.engine->prefill(std::span(tokens).first(length), *prefix);
    worst = std::max(worst, relative_distance(expected.at(length - 1), prefix->logits()));
    for (const auto& [slot, held] : length_in_slot) {
      if (held == length) open.engine->insert(*prefix, slot);
    }
  }
  for (int step = 0; step < steps; ++step) {
    for (const auto& [slot, length] : length_in_slot)
      open.engine->set_next_token(slot, tokens[length + step]);
    open.engine->generate();
    for (const auto& [slot, length] : length_in_slot)
      worst = std::max(worst, relative_distance(expected.at(length + step), open.engine->logits(slot)));
  }
  return worst;
}

// The very step that is timed: all slots, from the plan's fill.
double ReferenceChecker::filled_distance(const BenchSetup& setup, const Miniature& miniature) {
  const EngineSettings& settings = setup.settings;
  const std::vector<int32_t> tokens = random_tokens(settings.slots, miniature.architecture.vocab, 1);
  Logits& expected = filled_answers_[{setup.session,
                                      {settings.slots, settings.prefill_capacity, setup.plan.cache_fill,
                                       miniature.architecture.is_long(settings.length_with(0)) ? 1 : 0}}];
  for (const int slot : checked_slots(settings.slots)) {
    if (expected.contains(slot)) continue;
    expected[slot] = plain_logits(miniature.architecture, *miniature.weights, {&tokens[slot], 1}, {0},
                                  made_up_past(setup, slot))
                         .at(0);
  }

  const OpenMiniature open = open_miniature(pool_.machine(), setup, miniature);
  open.engine->fill(setup.plan.cache_fill);
  for (int slot = 0; slot < settings.slots; ++slot) open.engine->set_next_token(slot, tokens[slot]);
  open.engine->generate();
  double worst = 0;
  for (const auto& [slot, logits] : expected)
    worst = std::max(worst, relative_distance(logits, open.engine->logits(slot)));
  return worst;
}

ReferenceCheck ReferenceChecker::check(const BenchSetup& setup) {
  pool_.make_room(setup);
  const Model& model = setup.session->model();
  const int capacity = setup.settings.prefill_capacity + setup.settings.ar_capacity;
  ReferenceCheck check{.tolerance = reference_tolerance(setup), .length = *prompt_lengths(setup).rbegin()};
  const Miniature for_prompts = miniature_of(model, MiniatureUse::prompts, check.length, capacity);
  check.distance = prompt_distance(setup, for_prompts);
  check.extent = fmt::format("plain loops on a narrow model with made-up weights: prompts up to {} in {}",
                             check.length, count_text(for_prompts.architecture.depth(), "layer"));
  if (!setup.plan.generate) return check;

  const Miniature for_step = miniature_of(model, MiniatureUse::filled_step, setup.plan.cache_fill, capacity);
  check.distance = std::max(check.distance, filled_distance(setup, for_step));
  check.length = std::max(check.length, setup.plan.cache_fill + 1);
  check.extent +=
      fmt::format(", and a step at {} in {} and {} of {}", setup.plan.cache_fill,
                  count_text(for_step.architecture.depth(), "layer"),
                  checked_slots(setup.settings.slots).size(), count_text(setup.settings.slots, "slot"));
  return check;
}

}  // namespace stridewise
