#include "lab/measure/quality.h"

#include <algorithm>
#include <tuple>

#include "lab/measure/random_tokens.h"

namespace stridewise {
namespace {

constexpr int kTextSlots = 4;
constexpr int kTextPromptLength = 2;

// Returns the first token drawn for each slot.
std::vector<int32_t> start_texts(Engine& engine, int vocab) {
  std::vector<int32_t> first_tokens;
  const std::unique_ptr<Prefix> prefix = engine.make_prefix();
  for (int slot = 0; slot < kTextSlots; ++slot) {
    engine.prefill(random_tokens(kTextPromptLength, vocab, slot), *prefix);
    engine.insert(*prefix, slot);
    first_tokens.push_back(prefix->first_token());
  }
  return first_tokens;
}

}  // namespace

bool round_alike(const BenchSetup& first, const BenchSetup& second) {
  const auto rounding = [](const BenchSetup& setup) {
    const EngineSettings& settings = setup.settings;
    return std::tuple(setup.session, settings.dtype, settings.key_type, settings.value_type,
                      settings.scale_axis);
  };
  return rounding(first) == rounding(second);
}

BenchSetup sized_for_text(BenchSetup setup) {
  constexpr int kMostLogits = 8'000'000;  // the reference keeps them all: 32 MB
  setup.settings.slots = kTextSlots;
  setup.settings.prefill_capacity = kTextPromptLength;
  setup.settings.ar_capacity = std::clamp(kMostLogits / kTextSlots / setup.architecture().vocab, 8, 32);
  // A greedy text soon repeats itself, and repetition is too easy to predict.
  setup.settings.sampling = {.strategy = SamplingStrategy::weighted, .temperature = 0.8F};
  return setup;
}

ReferenceText write_reference_text(Engine& engine, const BenchSetup& setup) {
  ReferenceText text{.inputs = start_texts(engine, setup.architecture().vocab)};
  for (int step = 0; step < setup.settings.ar_capacity; ++step) {
    const std::span<const int32_t> drawn = engine.generate();
    text.inputs.insert(text.inputs.end(), drawn.begin(), drawn.end());
    for (int slot = 0; slot < kTextSlots; ++slot) {
      const std::span<const float> logits = engine.logits(slot);
      text.logits.emplace_back(logits.begin(), logits.end());
    }
  }
  return text;
}

LogitDistance distance_from_text(const ReferenceText& text, Engine& engine, const BenchSetup& setup) {
  start_texts(engine, setup.architecture().vocab);
  LogitDistance distance;
  for (size_t row = 0; row < text.logits.size(); row += kTextSlots) {
    for (int slot = 0; slot < kTextSlots; ++slot) engine.set_next_token(slot, text.inputs[row + slot]);
    engine.generate();
    for (int slot = 0; slot < kTextSlots; ++slot) distance.add(text.logits[row + slot], engine.logits(slot));
  }
  return distance;
}

}  // namespace stridewise
