// Every family against the outputs of transformers in float32.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "base/json.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

TEST(PlainModel, AgreesWithTransformers) {
  for (const std::string& family : tiny_families()) {
    const auto [model, source] = tiny_model(family);
    const Json expected = read_json(model.path / "expected.json");
    const auto tokens = expected["tokens"].get<std::vector<int32_t>>();
    const auto logits = plain::run_model(model.architecture, *source, tokens);
    for (size_t i = 1; i < tokens.size(); ++i) {
      EXPECT_NEAR(std::log(plain::softmax(logits[i - 1])[tokens[i]]),
                  expected["logprobs"][i - 1].get<double>(), 1e-4)
          << family;
    }
  }
}

// Between them the families go through all 24 orders of each cache, and each meets the other layout keys.
void expect_family_to_match(Backend& backend, int index) {
  const auto [model, source] = tiny_model(tiny_families()[index]);
  const Json expected = read_json(model.path / "expected.json");
  const auto logprobs = expected["logprobs"].get<std::vector<double>>();
  const std::vector<int> prompt_lengths = {13, 1, 6};
  int variant = index;
  for (const AxisOrder& order : orders_to_try(backend, index, static_cast<int>(tiny_families().size()))) {
    const auto loaded =
        backend.load(model.architecture, *source,
                     {.weight_dtype = ElementType::f32, .scan_layers = ++variant % 2 == 0}, 1);
    const auto engine =
        loaded->open({.slots = 3,
                      .prefill_capacity = 14,
                      .ar_capacity = 39,
                      .prefill_order = order,
                      .ar_order = {order[2], order[0], order[3], order[1]},
                      .compute_order = variant % 4 < 2 ? AxisOrder{0, 1, 2, 3} : AxisOrder{0, 2, 1, 3},
                      .reshape_q = variant % 3 == 0,
                      .compile_options = quick_to_compile()});
    const auto actual =
        forced_logprobs(*engine, expected["tokens"].get<std::vector<int32_t>>(), prompt_lengths);
    for (size_t slot = 0; slot < actual.size(); ++slot) {
      EXPECT_THAT(actual[slot], ::testing::Pointwise(
                                    ::testing::DoubleNear(1e-4),
                                    std::vector(logprobs.begin() + prompt_lengths[slot] - 1, logprobs.end())))
          << model.name << " " << order_text(order);
    }
  }
}

RUN_ON_EACH_BACKEND(Families);

TEST_P(Families, MatchTransformersInEveryOrder) {
  for (int index = 0; index < std::ssize(tiny_families()); ++index) expect_family_to_match(backend(), index);
}

TEST_P(Families, ActivationsThatNoTinyModelHas) {
  for (const Activation activation : {Activation::gelu_erf, Activation::relu}) {
    Architecture architecture = odd_llama();
    architecture.activation = activation;
    architecture.logit_scale = 0.5F;
    for (LayerSpec& layer : architecture.layers) layer.mlp_bias = true;
    if (activation == Activation::relu) set_experts(architecture, 2, 2);
    const Scenario scenario(architecture, 5, 2, backend());
    EXPECT_LT(scenario.worst_error(*scenario.load()->open(scenario.settings(1))), 2e-5);
  }
}

RUN_ON_EACH_BACKEND(RealModelSmolLm);

TEST_P(RealModelSmolLm, GivesTheReferenceGreedyTokens) {
  const Json reference = read_json(data_path("reference/SmolLM2-135M-Instruct.json"));
  const Json& cases = reference["greedy"];
  const auto [model, source] = OpenModel(reference["model"].get<std::string>());
  const auto loaded = backend().load(model.architecture, *source, {.weight_dtype = ElementType::f32}, 2);
  const int slots = static_cast<int>(cases.size());
  for (const AxisOrder& order :
       on_xla() ? orders_to_try(backend(), 3, 24) : std::vector{kDefaultCacheOrder}) {
    const auto engine = loaded->open({.slots = slots,
                                      .prefill_capacity = 32,
                                      .ar_capacity = 24,
                                      .prefill_order = order,
                                      .ar_order = order,
                                      .threads = 2});
    const auto expect_token = [&](int slot, int step, int32_t token, std::span<const float> logits) {
      ASSERT_EQ(token, cases[slot]["tokens"][step].get<int32_t>()) << order_text(order);
      EXPECT_NEAR(logprob_of(logits, token), cases[slot]["logprobs"][step].get<double>(), 1e-3);
    };
    const auto prefix = engine->make_prefix();
    for (int slot = 0; slot < slots; ++slot) {
      engine->prefill(cases[slot]["prompt_tokens"].get<std::vector<int32_t>>(), *prefix);
      engine->insert(*prefix, slot);
      expect_token(slot, 0, prefix->first_token(), prefix->logits());
    }
    for (int step = 1; step < 24; ++step) {
      const std::span<const int32_t> tokens = engine->generate();
      for (int slot = 0; slot < slots; ++slot) expect_token(slot, step, tokens[slot], engine->logits(slot));
    }
  }
}

}  // namespace
}  // namespace stridewise::testing
