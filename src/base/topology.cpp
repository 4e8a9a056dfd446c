#include "base/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

// Intel names its efficiency cores. Elsewhere each core states a capacity, and theirs is far lower.
int capacity_of(hwloc_topology* topology, hwloc_const_cpuset_t processor) {
  unsigned count = 0;
  hwloc_info_s* facts = nullptr;
  if (const int kind = hwloc_cpukinds_get_by_cpuset(topology, processor, 0); kind >= 0)
    hwloc_cpukinds_get_info(topology, kind, nullptr, nullptr, &count, &facts, 0);
  int capacity = 1024;
  for (const hwloc_info_s& fact : std::span(facts, count)) {
    if (std::string_view(fact.name) == "CoreType" && std::string_view(fact.value) == "IntelAtom") return 0;
    if (std::string_view(fact.name) == "LinuxCapacity")
      capacity = parse_number<int>(fact.value).value_or(capacity);
  }
  return capacity;
}

}  // namespace

std::vector<Core> performance_cores(hwloc_topology* topology, std::span<const int> allowed) {
  std::map<std::pair<int, uint64_t>, std::pair<Core, int>> found;  // by node and core, with its capacity
  int largest = 0;
  for (const int processor : allowed) {
    hwloc_obj* unit = hwloc_get_pu_obj_by_os_index(topology, processor);
    if (unit == nullptr) continue;
    const hwloc_obj* whole = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, unit);
    const int node = hwloc_bitmap_first(unit->nodeset);
    auto& [core, capacity] = found[{node, (whole != nullptr ? whole : unit)->logical_index}];
    core.node = node;
    core.processors.push_back(processor);
    capacity = capacity_of(topology, unit->cpuset);
    largest = std::max(largest, capacity);
  }
  std::vector<Core> cores;
  for (const auto& [place, rated] : found) {
    if (3 * rated.second >= 2 * largest) cores.push_back(rated.first);
  }
  return cores;
}

const std::vector<Core>& own_cores() {
  static const std::vector<Core> cores = [] {
    hwloc_topology* topology = nullptr;
    const bool is_made = hwloc_topology_init(&topology) == 0;
    const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> owner(topology, hwloc_topology_destroy);
    if (!is_made || hwloc_topology_load(topology) != 0)
      throw RunError("hwloc cannot find this machine's cores; unset any HWLOC_ variables");
    return performance_cores(topology, allowed_processors());
  }();
  return cores;
}

Placement place_threads(std::span<const Core> cores, int threads) {
  Placement placement = {std::vector<std::vector<int>>(threads), {0}};
  const auto core_of = [&](int thread) -> const Core& { return cores[thread * cores.size() / threads]; };
  const bool has_nodes = !cores.empty() && cores.front().node != cores.back().node;
  const bool takes_all = threads == std::ssize(cores);
  for (int thread = 0; (has_nodes || takes_all) && thread < threads; ++thread) {
    if (thread > 0 && core_of(thread).node != core_of(thread - 1).node)
      placement.first_threads.push_back(thread);
    std::vector<int>& own = placement.processors[thread];
    for (const Core& core : cores) {
      if (takes_all ? &core == &core_of(thread) : core.node == core_of(thread).node)
        own.insert(own.end(), core.processors.begin(), core.processors.end());
    }
  }
  placement.first_threads.push_back(threads);
  return placement;
}

// The system's own calls, since hwloc's allocate and a step may not. A refusal costs only speed.
Pinned::Pinned(std::span<const int> processors) {
  if (processors.empty()) return;
  ProcessorMask mask{};
  for (const int processor : processors) CPU_SET_S(processor, sizeof(mask), mask.data());
  is_pinned_ = sched_getaffinity(0, sizeof(before_), before_.data()) == 0 &&
               sched_setaffinity(0, sizeof(mask), mask.data()) == 0;
}

Pinned::~Pinned() {
  if (is_pinned_) sched_setaffinity(0, sizeof(before_), before_.data());
}

}  // namespace stridewise
