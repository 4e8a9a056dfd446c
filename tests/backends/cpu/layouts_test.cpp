// Prefill followed by decode equals full attention, however the caches are stored.
#include <gtest/gtest.h>

#include "backends/cpu/engine_memory.h"
#include "backends/support/scenario.h"

namespace stridewise::cpu {
namespace {

using testing::odd_llama;
using testing::Scenario;

constexpr double kRoundingError = 2e-5;

TEST(CpuLayouts, AllPairsComputeOrdersAndQueryShapes) {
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

TEST(CpuLayouts, ElementsLieWhereMaxTextsExampleSays) {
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
TEST(CpuLayouts, LongSequencesAndWindowsOnEveryInstructionSet) {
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

}  // namespace
}  // namespace stridewise::cpu
