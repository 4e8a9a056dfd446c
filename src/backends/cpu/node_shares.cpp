#include "backends/cpu/node_shares.h"

#include <future>

namespace stridewise::cpu {

std::vector<std::vector<uint8_t*>> pages_by_node(const Placement& placement,
                                                 std::span<const PackedMatrix> matrices, int64_t page_bytes) {
  std::vector<std::vector<uint8_t*>> pages(placement.nodes());
  for (const PackedMatrix& matrix : matrices) {
    for (int node = 0; node < placement.nodes(); ++node) {
      const int end = first_panel(placement, node + 1, matrix.panels);
      for (int index = first_panel(placement, node, matrix.panels); index < end; ++index) {
        uint8_t* panel = matrix.panel(index);
        const auto to_middle =
            static_cast<int64_t>((page_bytes / 2 - reinterpret_cast<uintptr_t>(panel)) % page_bytes);
        for (int64_t at = to_middle; at < matrix.panel_bytes(); at += page_bytes)
          pages[node].push_back(panel + at);
      }
    }
  }
  return pages;
}

void place_on_nodes(const Placement& placement, std::span<const PackedMatrix> matrices, int64_t page_bytes) {
  if (placement.nodes() == 1) return;
  const std::vector<std::vector<uint8_t*>> pages = pages_by_node(placement, matrices, page_bytes);
  std::vector<std::future<void>> writers;  // not the pool's threads, which would take each other's tasks
  writers.reserve(placement.nodes());
  for (int node = 0; node < placement.nodes(); ++node) {
    writers.push_back(std::async(std::launch::async, [&, node] {
      const Pinned pinned(placement.processors[placement.first_threads[node]]);
      for (uint8_t* byte : pages[node]) *byte = 0;
    }));
  }
}

}  // namespace stridewise::cpu
