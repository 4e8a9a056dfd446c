// What two cores cannot time: that many threads all have work, and that it lies in their own node's memory.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <map>
#include <set>

#include "backends/cpu/arena.h"
#include "backends/cpu/node_shares.h"
#include "backends/support/scenario.h"
#include "base/numbers.h"
#include "model/random_weights.h"

namespace stridewise::cpu {
namespace {

Placement nodes_of(std::vector<int> first_threads) {
  return {std::vector<std::vector<int>>(first_threads.back()), std::move(first_threads)};
}

TEST(NodeShares, AJobTakesEachPanelOnce) {
  const std::array sizes = {7, 0, 1, 12};
  for (const Placement& placement : {nodes_of({0, 3}), nodes_of({0, 4, 8}), nodes_of({0, 1, 6, 7})}) {
    std::set<std::pair<int, int>> mixed;
    std::set<std::pair<int, int>> alike;
    for (int task = 0; task < 20; ++task) {
      const ListedPanel found = find_panel(placement, sizes, task);
      EXPECT_LT(found.panel, sizes.at(found.list));
      mixed.emplace(found.list, found.panel);
      const auto [list, panel] = find_panel(placement, 4, 5, task);
      EXPECT_TRUE(list < 4 && panel < 5);
      alike.emplace(list, panel);
    }
    EXPECT_EQ(mixed.size(), 20);
    EXPECT_EQ(alike.size(), 20);
  }
}

// The query, key and value matrices of Llama 3.1 8B at 8 bits, in one job of 64 threads on two nodes.
TEST(NodeShares, AThreadStartsOnWeightsThatItsNodeHolds) {
  const Placement placement = nodes_of({0, 32, 64});
  const std::array sizes = {128, 32, 32};
  Arena arena(32 << 20, false);
  std::vector<PackedMatrix> matrices;
  for (const int panels : sizes) {
    PackedMatrix& matrix = matrices.emplace_back(PackedMatrix{{WeightFormat::q8}, nullptr, panels, 128});
    matrix.data = arena.take<uint8_t>({panels, matrix.panel_bytes()});
  }
  // Each of the six shares may lose half a page to its neighbour, of 27 MB in all.
  for (const auto& [page_bytes, least_share] : {std::pair{kPageBytes, 1.0}, {kHugePageBytes, 0.75}}) {
    const auto page_of = [bytes = page_bytes](const uint8_t* byte) {
      return reinterpret_cast<uintptr_t>(byte) / bytes;
    };
    const std::vector<std::vector<uint8_t*>> pages = pages_by_node(placement, matrices, page_bytes);
    std::map<uintptr_t, int> holders;
    for (const int node : {0, 1}) {
      for (const uint8_t* byte : pages[node]) EXPECT_TRUE(holders.emplace(page_of(byte), node).second);
    }
    int local = 0;
    for (int task = 0; task < 192; ++task) {
      const auto [matrix, panel] = find_panel(placement, sizes, task);
      const int thread = task / 3;
      local +=
          holders[page_of(matrices[matrix].panel(panel) + matrices[matrix].panel_bytes() / 2)] == thread / 32
              ? 1
              : 0;
    }
    EXPECT_GE(local / 192.0, least_share) << "with pages of " << page_bytes;
  }
  place_on_nodes(placement, matrices, kPageBytes);
  std::vector<uint8_t> is_resident(matrices[0].panels * matrices[0].panel_bytes() / kPageBytes);
  ASSERT_EQ(mincore(matrices[0].data, is_resident.size() * kPageBytes, is_resident.data()), 0);
  EXPECT_THAT(is_resident, ::testing::Each(1));
}

// One layer of Llama 3.1 8B, and a 32nd of its vocabulary. An operation's time follows its bytes, stretched
// by the threads that have no task in its last round.
TEST(ManyCores, AStepOfAn8BModelKeeps64ThreadsBusy) {
  constexpr int kThreads = 64;
  constexpr int kContext = 2048;
  Architecture architecture = testing::odd_llama(8, 4, 128);
  architecture.layers.resize(1);
  architecture.layers[0].mlp_width = 14336;
  architecture.width = 4096;
  architecture.vocab = 4096;
  const auto model = backend().load(architecture, *random_weights(architecture, ElementType::bf16, 0),
                                    testing::quantized("int8"), 2);
  const auto engine = model->open({.prefill_capacity = kContext, .ar_capacity = 1, .threads = kThreads});
  engine->fill(kContext - 1);
  std::vector<TraceSpan> spans;
  engine->trace_into(&spans);
  engine->generate();

  const std::map<std::string_view, double> bytes = {
      {"qkv_projection", 4096 * 6144}, {"attention", kContext * 2048 * 4}, {"out_projection", 4096 * 4096},
      {"mlp_in", 2 * 4096 * 14336},    {"mlp_out", 4096 * 14336},          {"logits", 4096 * 4096}};
  double busy = 0;
  double spent = 0;
  for (const auto& [operation, size] : bytes) {
    const auto span = std::ranges::find(spans, operation, &TraceSpan::operation);
    ASSERT_NE(span, spans.end()) << operation;
    EXPECT_GE(span->tasks, kThreads) << operation;
    busy += size;
    spent += size * static_cast<double>(round_up<int64_t>(span->tasks, kThreads)) /
             static_cast<double>(span->tasks);
  }
  EXPECT_GT(busy / spent, 0.85);
  RecordProperty("busy_share", std::to_string(busy / spent));
}

}  // namespace
}  // namespace stridewise::cpu
