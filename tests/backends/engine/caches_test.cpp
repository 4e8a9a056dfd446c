// Prefill followed by decode equals full attention, however the caches are stored.
#include <gtest/gtest.h>

#include "backends/made_up.h"
#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "inference/plain_model.h"

namespace stridewise::testing {
namespace {

RUN_ON_EACH_BACKEND(Caches);

TEST_P(Caches, LongGenerationAndAWindowThatLeavesThePrompt) {
  Architecture architecture = odd_llama(2, 5, 6);
  set_windows(architecture, {0, 140});
  const Scenario scenario(architecture, 9, 290, backend());
  const auto model = scenario.load();
  for (const AxisOrder& order : {AxisOrder{1, 2, 0, 3}, AxisOrder{3, 1, 0, 2}}) {
    EngineSettings settings = scenario.settings(2);
    settings.prefill_order = settings.ar_order = order;
    settings.attention = order[0] == 1 ? AttentionChoice::dot_product : AttentionChoice::flash;
    EXPECT_LT(scenario.worst_error(*model->open(settings)), 1e-4);
  }
}

// The rings' lengths do not divide each other, and the longest wraps round while the slots are in use.
TEST_P(Caches, WindowsShorterThanThePromptAndTheAnswerInLoopsOfLayers) {
  Architecture architecture = odd_llama();
  architecture.layers.resize(8, architecture.layers[0]);
  set_windows(architecture, {5, 5, 5, 0, 7, 0, 7, 18});
  const Scenario scenario(architecture, 21, 16, backend());
  for (const bool scan_layers : {true, false}) {
    const auto model = scenario.load({.scan_layers = scan_layers});
    const auto engine = model->open(scenario.settings(4));
    engine->fill(21 + 6);
    for (int slot = 0; slot < 4; ++slot) engine->release(slot);
    EXPECT_LT(scenario.worst_error(*engine), 1e-4) << scan_layers;
  }
}

TEST_P(Caches, AFilledWindowHoldsTheLatestPositions) {
  Architecture architecture = odd_llama();
  set_windows(architecture, {5, 9});
  const Scenario scenario(architecture, 13, 12, backend());
  const auto model = scenario.load();
  const auto engine = model->open(scenario.settings(2));
  const auto made_up = [](int position, int head, std::span<float> key, std::span<float> value) {
    const int32_t seed = position < 13 ? kPrefillSeed : kArSeed;
    for (size_t i = 0; i < key.size(); ++i) {
      key[i] = made_up_value(seed, 1, position % 13, head, i);
      value[i] = made_up_value(seed + kValuesSeed, 1, position % 13, head, i);
    }
  };
  for (const int tokens : {3, 11, 15, 24}) {
    engine->fill(tokens);
    engine->set_next_token(1, 7);
    engine->generate();
    const std::vector<float> expected =
        plain_logits(architecture, *scenario.source, std::vector{7}, {0}, {tokens, made_up}).at(0);
    EXPECT_LT(logit_error(engine->logits(1), plain::Vector(expected.begin(), expected.end())), 1e-4)
        << tokens;
  }
}

TEST_P(Caches, EveryCacheTypeGivesOneAnswerInAllOrders) {
  struct Case {
    CacheType keys, values;
    double tolerance;
  };
  const Scenario scenario(odd_llama(3, 3, 20), 16, 5, backend());
  const auto model = scenario.load();
  int turn = 0;
  for (const Case& test : {Case{CacheType::f16, CacheType::f16, 1e-3},
                           {CacheType::bf16, CacheType::bf16, 8e-3},
                           {CacheType::int8, CacheType::int8, 0.03},
                           {CacheType::int8, CacheType::int4, 0.3},
                           {CacheType::int4, CacheType::int4, 0.35}}) {
    for (const CacheScaleAxis axis : {CacheScaleAxis::dkv, CacheScaleAxis::heads_and_dkv}) {
      if (axis == CacheScaleAxis::dkv && !is_quantized(test.keys)) continue;
      EngineSettings settings = scenario.settings(6);
      settings.key_type = test.keys;
      settings.value_type = test.values;
      settings.scale_axis = axis;
      const double in_default_order = scenario.worst_error(*model->open(settings));
      EXPECT_LT(in_default_order, test.tolerance);
      EXPECT_GT(in_default_order, test.tolerance / 30) << "the cache is not as coarse as was asked";
      for (const AxisOrder& order : orders_to_try(backend(), turn++ * 5 % 24, 24)) {
        settings.prefill_order = settings.ar_order = order;
        EXPECT_NEAR(scenario.worst_error(*model->open(settings)), in_default_order, test.tolerance / 20)
            << order_text(order);
      }
    }
  }
}

TEST_P(Caches, AFilledCacheIsTheSameInAllOrdersAndAfterRewinding) {
  const Scenario scenario(odd_llama(), 13, 7, backend());
  const auto model = scenario.load();
  plain::Vector expected;
  for (const AxisOrder& order : orders_to_try(backend(), 1, 10)) {
    EngineSettings settings = scenario.settings(2);
    settings.prefill_order = settings.ar_order = order;
    const auto engine = model->open(settings);
    engine->fill(19);
    for (int round = 0; round < 2; ++round, engine->rewind()) {
      engine->generate();
      const std::span<const float> logits = engine->logits(1);
      if (expected.empty()) expected.assign(logits.begin(), logits.end());
      for (size_t i = 0; i < logits.size(); ++i) ASSERT_NEAR(logits[i], expected[i], 1e-5);
    }
  }
}

TEST_P(Caches, BlockwiseAttentionOverALongPrompt) {
  Architecture architecture = odd_llama(3, 1, 6);
  set_windows(architecture, {150, 0});
  const Scenario scenario(architecture, 530, 3, backend());
  EngineSettings settings = scenario.settings(1);
  settings.attention = AttentionChoice::flash;
  EXPECT_LT(scenario.worst_error(*scenario.load()->open(settings)), 1e-4);
}

TEST_P(Caches, KeysAndValuesInOrdersOfTheirOwnChangeNoAnswer) {
  const Scenario scenario(odd_llama(3, 3, 20), 16, 5, backend());
  const std::array types = {CacheType::f32, CacheType::int8, CacheType::int4};
  for (int turn = 0; turn < std::ssize(types); ++turn) {
    const auto model = scenario.load({.scan_layers = turn == 1});
    EngineSettings settings = scenario.settings(6);
    settings.key_type = settings.value_type = types.at(turn);
    const double in_one_order = scenario.worst_error(*model->open(settings));
    for (const AxisOrder& order : orders_to_try(backend(), 7 * turn, 24)) {
      settings.ar_order = settings.prefill_order = order;
      settings.prefill_value_order = {order[0], order[1], order[3], order[2]};
      settings.ar_value_order = {order[2], order[3], order[1], order[0]};
      EXPECT_NEAR(scenario.worst_error(*model->open(settings)), in_one_order, 1e-4 + in_one_order / 10)
          << order_text(order);
    }
  }
}

}  // namespace
}  // namespace stridewise::testing
