// Prefill followed by decode equals full attention, however the caches are stored.
#include <gmock/gmock.h>

#include "backends/cpu/engine_memory.h"
#include "backends/support/scenario.h"

namespace stridewise::cpu {
namespace {

using testing::odd_llama;
using testing::Scenario;

constexpr double kRoundingError = 2e-5;

// Each pair runs as by default, and with the other attention kernel on each instruction set in turn.
TEST(CpuLayouts, AllPairsOfOrders) {
  const Scenario scenario(odd_llama(), 13, 5);
  std::vector<std::unique_ptr<LoadedModel>> models;
  for (const std::string& isa : available_isas()) models.push_back(scenario.load({.isa = isa}));
  const std::vector<AxisOrder> orders = all_axis_orders();
  EngineSettings settings = scenario.settings(3);
  for (size_t prefill = 0; prefill < orders.size(); ++prefill) {
    for (size_t ar = 0; ar < orders.size(); ++ar) {
      for (const AttentionChoice attention : {AttentionChoice::flash, AttentionChoice::dot_product}) {
        settings.prefill_order = orders[prefill];
        settings.ar_order = orders[ar];
        settings.attention = attention;
        const size_t isa = attention == AttentionChoice::flash ? 0 : (prefill + ar) % models.size();
        const auto engine = models[isa]->open(settings);
        ASSERT_LT(scenario.worst_error(*engine), kRoundingError)
            << order_text(orders[prefill]) << " " << order_text(orders[ar]) << " " << engine->info().isa
            << " " << engine->info().attention_kernel;
      }
    }
  }
}

TEST(CpuLayouts, ComputeOrderAndQueryShapeHaveNoEffectAndTheEngineSaysSo) {
  const Scenario scenario(odd_llama(), 13, 5);
  const auto model = scenario.load();
  EngineSettings settings = scenario.settings(3);
  const double by_default = scenario.worst_error(*model->open(settings));
  EXPECT_LT(by_default, kRoundingError);
  for (const AxisOrder& compute_order : {AxisOrder{0, 1, 2, 3}, AxisOrder{0, 2, 1, 3}}) {
    for (const bool reshape_q : {false, true}) {
      settings.compute_order = compute_order;
      settings.reshape_q = reshape_q;
      const auto engine = model->open(settings);
      EXPECT_EQ(scenario.worst_error(*engine), by_default);
      EXPECT_THAT(engine->info().no_effect, ::testing::IsSupersetOf({"compute_axis_order", "reshape_q"}));
    }
  }
}

TEST(CpuLayouts, ElementsLieWhereMaxTextsExampleSays) {
  Architecture architecture = odd_llama(2, 1, 8);
  Arena arena(1 << 20, false);
  for (const auto& [order, offset] : {std::pair{AxisOrder{1, 2, 0, 3}, 171}, {AxisOrder{2, 0, 1, 3}, 659}}) {
    const CachePlane plane =
        take_cache(arena, architecture, {}, {4, 16, {order, order}}, CacheUse::slots, 1).layers[0].keys;
    std::vector<float> row(16);
    row[8 + 3] = 42;
    available_kernels()[0]->store_in_cache(plane, 1, 2, row.data());
    EXPECT_EQ(plain::element<float>(plane.data, offset), 42);
  }
}

// Long enough for several chunks, key tiles and spans, and wide enough for several bundles.
TEST(CpuLayouts, LongSequencesAndWindowsOnEveryInstructionSet) {
  Architecture architecture = odd_llama(3, 1, 6);
  testing::set_windows(architecture, {150, 0});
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

TEST(CpuLayouts, AllPairsOfOrdersForKeysAndValues) {
  const Scenario scenario(odd_llama(), 13, 5);
  std::vector<std::unique_ptr<LoadedModel>> models;
  for (const std::string& isa : available_isas()) models.push_back(scenario.load({.isa = isa}));
  EngineSettings settings = scenario.settings(3);
  size_t turn = 0;
  for (const AxisOrder& keys : all_axis_orders()) {
    for (const AxisOrder& values : all_axis_orders()) {
      settings.ar_value_order = settings.prefill_order = keys;
      settings.prefill_value_order = settings.ar_order = values;
      ASSERT_LT(scenario.worst_error(*models[turn++ % models.size()]->open(settings)), kRoundingError)
          << order_text(keys) << " " << order_text(values);
    }
    ++turn;
  }
}

TEST(CpuLayouts, KeysAndValuesEachLieInTheirOwnOrder) {
  Arena arena(1 << 20, false);
  const KvCache cache =
      take_cache(arena, odd_llama(2, 1, 8), {}, {4, 16, {{0, 2, 3, 1}, {0, 2, 1, 3}}}, CacheUse::slots, 1);
  EXPECT_THAT(cache.layers[0].keys.strides, ::testing::ElementsAre(256, 1, 128, 16));
  EXPECT_THAT(cache.layers[0].values.strides, ::testing::ElementsAre(256, 8, 128, 1));
}

}  // namespace
}  // namespace stridewise::cpu
