// The machine's cores and NUMA nodes, as hwloc sees them, and where threads go among them.
#pragma once

#include <span>
#include <vector>

#include "base/host.h"

struct hwloc_topology;

namespace stridewise {

struct Core {
  int node = 0;
  std::vector<int> processors;  ///< the system's numbers of its hardware threads
};

/// The cores that have some of the `allowed` processors, node by node, without the efficiency cores.
std::vector<Core> performance_cores(hwloc_topology* topology, std::span<const int> allowed);

/// Those that this process may use.
const std::vector<Core>& own_cores();

struct Placement {
  std::vector<std::vector<int>> processors;  ///< by thread; one that has none may run anywhere
  std::vector<int> first_threads;            ///< of each node, and then the number of threads

  int threads() const { return first_threads.back(); }
  int nodes() const { return static_cast<int>(first_threads.size()) - 1; }
};

/// With a thread for each core, each is pinned to its own. Another number may be sharing the machine, so each
/// thread is only kept to its node, and the nodes get threads as they have cores.
Placement place_threads(std::span<const Core> cores, int threads);

/// Keeps the calling thread on these processors while it lives. An empty list changes nothing.
class Pinned {
 public:
  explicit Pinned(std::span<const int> processors);
  ~Pinned();
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 private:
  ProcessorMask before_{};
  bool is_pinned_ = false;
};

}  // namespace stridewise
