// Which NUMA node reads which weights. Every matrix is divided among the nodes as the threads are. A job
// lists its tasks node by node, so the threads of a node start on panels that lie in that node's memory.
#pragma once

#include <span>

#include "backends/cpu/kernels/formats.h"
#include "base/topology.h"

namespace stridewise::cpu {

/// The first panel of a node's share; for the node after the last, the end.
inline int first_panel(const Placement& placement, int node, int panels) {
  return static_cast<int>(int64_t{panels} * placement.first_threads[node] / placement.threads());
}

struct ListedPanel {
  int list;
  int panel;
};

/// The panel of a task, in a job over lists of these sizes.
inline ListedPanel find_panel(const Placement& placement, std::span<const int> sizes, int task) {
  for (int node = 0;; ++node) {
    for (int list = 0; list < std::ssize(sizes); ++list) {
      const int panel = first_panel(placement, node, sizes[list]) + task;
      task = panel - first_panel(placement, node + 1, sizes[list]);
      if (task < 0) return {list, panel};
    }
  }
}

/// The same for many lists of one size.
inline ListedPanel find_panel(const Placement& placement, int lists, int size, int task) {
  for (int node = 0;; ++node) {
    const int first = first_panel(placement, node, size);
    const int share = first_panel(placement, node + 1, size) - first;
    if (task < lists * share) return {task / share, first + task % share};
    task -= lists * share;
  }
}

/// For each node, a byte in each page whose middle it reads.
std::vector<std::vector<uint8_t*>> pages_by_node(const Placement& placement,
                                                 std::span<const PackedMatrix> matrices, int64_t page_bytes);

/// Linux takes a page from the node that first writes it, so this must come before the matrices are filled.
void place_on_nodes(const Placement& placement, std::span<const PackedMatrix> matrices, int64_t page_bytes);

}  // namespace stridewise::cpu
