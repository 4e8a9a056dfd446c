// Prefill followed by decode equals full attention, however the caches are stored.
#include <gtest/gtest.h>

#include "backends/cpu/engine_memory.h"
#include "backends/cpu/scenario.h"

namespace stridewise::cpu {
namespace {

constexpr double kRoundingError = 2e-5;

TEST(Layouts, AllPairsComputeOrdersAndQueryShapes) {
  const Scenario scenario(odd_llama(), 13, 5);
  const auto model = scenario.load();
  EngineSettings settings = scenario.settings(3);
  for (const AxisOrder& prefill_order : all_axis_orders()) {
    for (const AxisOrder& ar_order : all_axis_orders()) {
      for (int variant = 0; variant < 4; ++variant) {
        settings.prefill_order = prefill_order;
        settings.ar_order = ar_order;
        settings.compute_order = variant / 2 == 0 ? AxisOrder{0, 1, 2, 3} : AxisOrder{0, 2, 1, 3};
        settings.reshape_q = variant % 2 == 1;
        ASSERT_LT(scenario.worst_error(*model->open(settings)), kRoundingError)
            << order_text(prefill_order) << " " << order_text(ar_order);
      }
    }
  }
}

TEST(Layouts, ElementsLieWhereMaxTextsExampleSays) {
  Architecture architecture = odd_llama(2, 1, 8);
  Arena arena(1 << 20, false);
  for (const auto& [order, offset] : {std::pair{AxisOrder{1, 2, 0, 3}, 171}, {AxisOrder{2, 0, 1, 3}, 659}}) {
    const CachePlane plane = take_cache(arena, architecture, {}, {4, 16, order}).keys[0];
    std::vector<float> row(16);
    row[8 + 3] = 42;
    available_kernels()[0]->store_in_cache(plane, 1, 2, row.data());
    EXPECT_EQ(plain::element<float>(plane.data, offset), 42);
  }
}

// Long enough for several chunks, key tiles and spans, and wide enough for several bundles.
TEST(Layouts, LongSequencesAndWindowsOnEveryInstructionSet) {
  Architecture architecture = odd_llama(3, 1, 6);
  architecture.windows = {150, 0};
  const Scenario scenario(architecture, 530, 3);
  const std::vector<AxisOrder> orders = {
      {0, 2, 1, 3}, {0, 2, 3, 1}, {0, 1, 3, 2}, {3, 1, 2, 0}, {2, 1, 3, 0}};
  for (const std::string& isa : available_isas()) {
    const auto model = scenario.load({.isa = isa});
    for (size_t i = 0; i < orders.size(); ++i) {
      EngineSettings settings = scenario.settings(i == 3 ? 7 : 2);
      settings.prefill_order = settings.ar_order = orders[i];
      settings.attention = i == 2 ? AttentionChoice::dot_product : AttentionChoice::flash;
      EXPECT_LT(scenario.worst_error(*model->open(settings)), 5 * kRoundingError)
          << isa << " " << order_text(orders[i]);
    }
  }
}

TEST(Layouts, LongGenerationAndAWindowThatLeavesThePrompt) {
  Architecture architecture = odd_llama(2, 5, 6);
  architecture.windows = {0, 140};
  const Scenario scenario(architecture, 9, 290);
  const auto model = scenario.load();
  for (const AxisOrder& order : {AxisOrder{1, 2, 0, 3}, AxisOrder{3, 1, 0, 2}}) {
    EngineSettings settings = scenario.settings(2);
    settings.prefill_order = settings.ar_order = order;
    EXPECT_LT(scenario.worst_error(*model->open(settings)), 5 * kRoundingError);
  }
}

TEST(Layouts, EveryCacheTypeGivesOneAnswerInAllOrders) {
  struct Case {
    CacheType keys, values;
    double tolerance;
  };
  const Scenario scenario(odd_llama(3, 3, 20), 21, 5);
  const auto model = scenario.load();
  for (const Case& test : {Case{CacheType::f16, CacheType::f16, 1e-3},
                           {CacheType::bf16, CacheType::bf16, 8e-3},
                           {CacheType::int8, CacheType::int8, 0.03},
                           {CacheType::int8, CacheType::int4, 0.3},
                           {CacheType::int4, CacheType::int4, 0.35}}) {
    for (const CacheScaleAxis axis : {CacheScaleAxis::dkv, CacheScaleAxis::heads_and_dkv}) {
      EngineSettings settings = scenario.settings(6);
      settings.key_type = test.keys;
      settings.value_type = test.values;
      settings.scale_axis = axis;
      const double in_default_order = scenario.worst_error(*model->open(settings));
      EXPECT_LT(in_default_order, test.tolerance);
      EXPECT_GT(in_default_order, test.tolerance / 30) << "the cache is not as coarse as was asked";
      for (const AxisOrder& order : all_axis_orders()) {
        settings.prefill_order = settings.ar_order = order;
        EXPECT_NEAR(scenario.worst_error(*model->open(settings)), in_default_order, test.tolerance / 20)
            << order_text(order);
      }
    }
  }
}

TEST(Layouts, AFilledCacheIsTheSameInAllOrdersAndAfterRewinding) {
  const Scenario scenario(odd_llama(), 13, 7);
  const auto model = scenario.load();
  plain::Vector expected;
  for (const AxisOrder& order : all_axis_orders()) {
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

}  // namespace
}  // namespace stridewise::cpu
