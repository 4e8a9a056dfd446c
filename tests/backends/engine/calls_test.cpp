// What each call of an Engine does, on every back end.
#include <gmock/gmock.h>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "base/error.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

RUN_ON_EACH_BACKEND(Calls);

TEST_P(Calls, GreedyStepsFeedTheirOwnTokens) {
  const Scenario scenario(odd_llama(), 4, 6, backend());
  const auto model = scenario.load();
  const auto engine = model->open(scenario.settings(2));
  const auto prefix = engine->make_prefix();
  std::vector<int32_t> text = {5, 9, 2};
  engine->prefill(text, *prefix);
  engine->insert(*prefix, 1);
  text.push_back(prefix->first_token());
  for (int step = 0; step < 6; ++step) {
    const std::span<const int32_t> tokens = engine->generate();
    EXPECT_EQ(tokens[0], -1);
    text.push_back(tokens[1]);
  }
  const auto logits = plain::run_model(scenario.architecture, *scenario.source, text);
  for (size_t i = 3; i < text.size(); ++i)
    EXPECT_EQ(text[i], std::ranges::max_element(logits[i - 1]) - logits[i - 1].begin());
  EXPECT_THAT([&] { engine->generate(); }, ThrowsMessage<RunError>(HasSubstr("slot 1 is full")));
  engine->release(1);
  EXPECT_THAT(engine->generate(), ::testing::Each(-1));
}

TEST_P(Calls, RefusesMisuseByName) {
  const Scenario scenario(odd_llama(), 4, 2, backend());
  const auto model = scenario.load();
  const auto engine = model->open(scenario.settings(2));
  const auto prefix = engine->make_prefix();
  const auto refused = [](const char* text) { return ThrowsMessage<InputError>(HasSubstr(text)); };
  EXPECT_THAT([&] { engine->insert(*prefix, 0); }, refused("never prefilled"));
  EXPECT_THAT([&] { engine->prefill(std::vector<int32_t>(5), *prefix); }, refused("5 tokens"));
  EXPECT_THAT([&] { engine->prefill(std::vector{53}, *prefix); }, refused("token id 53"));
  EXPECT_THAT([&] { engine->insert(*prefix, 2); }, refused("no slot 2"));
  EXPECT_THAT([&] { engine->logits(0); }, refused("no logits"));
  EXPECT_THAT([&] { engine->fill(6); }, refused("cache_fill=6"));
  EXPECT_THAT([&] { model->open(scenario.settings(1))->insert(*prefix, 0); }, refused("another engine"));
}

TEST_P(Calls, FloatWeightsTakeTheTypeAskedFor) {
  const Scenario scenario(odd_llama(), 13, 3, backend());
  for (const auto& [type, tolerance] : {std::pair{ElementType::f16, 2e-3}, {ElementType::bf16, 2e-2}}) {
    const auto model = scenario.load({.weight_dtype = type});
    const auto engine = model->open(scenario.settings(2));
    EXPECT_LT(scenario.worst_error(*engine), tolerance);
    EXPECT_EQ(engine->info().weight_format, type_name(type));
    const auto stored = [&](const TensorId& id) { return scenario.source->type(id); };
    EXPECT_EQ(backend().weight_sizes(scenario.architecture, stored, {.weight_dtype = type}).bytes,
              2 * parameter_count(scenario.architecture));
  }
}

// Zeros, but for one tensor.
struct SpoiltWeights final : WeightSource {
  ElementType type(const TensorId& /*id*/) const override { return ElementType::f32; }
  void read_rows(const TensorId& id, int64_t /*first*/, int64_t count, float* out) const override {
    std::fill_n(out, count * shape_of(odd_llama(), id).columns, id == spoilt ? std::nanf("") : 0);
  }
  void read_blocks(const TensorId&, int64_t, int64_t, WeightBlock*) const override { FAIL(); }
  TensorId spoilt;
};

TEST_P(Calls, NamesATensorThatIsNotFinite) {
  SpoiltWeights source;
  for (const Role role : {Role::mlp_norm, Role::down}) {
    source.spoilt = {role, 1};
    EXPECT_THAT([&] { backend().load(odd_llama(), source, quantized("int4"), 2); },
                ThrowsMessage<InputError>(HasSubstr(tensor_text(source.spoilt))));
  }
}

// Each request fills its slot, and starts while the other slot is part of the way through its own.
TEST_P(Calls, SlotsServeRequestAfterRequest) {
  Architecture architecture = odd_llama();
  set_windows(architecture, {4, 0});
  constexpr int kSteps = 5;
  const Scenario scenario(architecture, 3, kSteps, backend());
  const auto model = scenario.load();
  const auto engine = model->open(scenario.settings(2));
  const auto prefix = engine->make_prefix();
  std::array<std::vector<int32_t>, 2> texts;
  for (int step = 0; step < 4 * kSteps; ++step) {
    for (int slot = 0; slot < 2; ++slot) {
      if (step % kSteps != 2 * slot) continue;
      texts.at(slot) = std::vector(1 + step % 3, step);
      engine->prefill(texts.at(slot), *prefix);
      engine->insert(*prefix, slot);
      texts.at(slot).push_back(prefix->first_token());
    }
    const std::span<const int32_t> drawn = engine->generate();
    for (int slot = 0; slot < (step < 2 ? 1 : 2); ++slot) {
      const auto expected = plain::run_model(architecture, *scenario.source, texts.at(slot));
      EXPECT_LT(logit_error(engine->logits(slot), expected.back()), 2e-5) << step << " " << slot;
      texts.at(slot).push_back(drawn[slot]);
    }
  }
}

TEST_P(Calls, SizesAnyBatchWithoutAllocating) {
  const EngineSettings huge = {.slots = 1 << 30, .prefill_capacity = 1 << 29, .ar_capacity = 1 << 29};
  EXPECT_GT(backend().engine_bytes(odd_llama(), {}, huge).total(), int64_t{1} << 57);
}

}  // namespace
}  // namespace stridewise::testing
