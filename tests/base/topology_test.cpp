// Machines that hwloc makes up from a description.
#include "base/topology.h"

#include <gmock/gmock.h>
#include <hwloc.h>

#include <numeric>

namespace stridewise {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

struct Machine {
  explicit Machine(const char* description) {
    hwloc_topology_init(&topology);
    EXPECT_EQ(hwloc_topology_set_synthetic(topology, description), 0);
    hwloc_topology_load(topology);
  }
  ~Machine() { hwloc_topology_destroy(topology); }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  void describe(const char* processors, std::string name, std::string value) const {
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(set, processors);
    hwloc_info_s fact = {name.data(), value.data()};
    EXPECT_EQ(hwloc_cpukinds_register(topology, set, -1, 1, &fact, 0), 0);
    hwloc_bitmap_free(set);
  }

  std::vector<Core> cores() const {
    std::vector<int> all(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU));
    std::iota(all.begin(), all.end(), 0);
    return performance_cores(topology, all);
  }

  hwloc_topology* topology = nullptr;
};

// Linux often numbers the sockets' cores in turns, and their second threads after all the first.
constexpr const char* kTwoSockets = "pack:2 numa:1 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)";

TEST(Placement, PinsAThreadToEachCoreNodeByNode) {
  const Placement placement = place_threads(Machine(kTwoSockets).cores(), 4);
  EXPECT_THAT(placement.first_threads, ElementsAre(0, 2, 4));
  EXPECT_THAT(placement.processors,
              ElementsAre(ElementsAre(0, 4), ElementsAre(2, 6), ElementsAre(1, 5), ElementsAre(3, 7)));
}

TEST(Placement, KeepsAnotherNumberOfThreadsOnlyToTheirNodes) {
  const std::vector<Core> cores = Machine(kTwoSockets).cores();
  EXPECT_THAT(place_threads(cores, 2).processors,
              ElementsAre(ElementsAre(0, 4, 2, 6), ElementsAre(1, 5, 3, 7)));
  EXPECT_THAT(place_threads(cores, 8).first_threads, ElementsAre(0, 4, 8));
  EXPECT_EQ(place_threads(cores, 1).nodes(), 1);
  EXPECT_THAT(place_threads(Machine("core:8 pu:2").cores(), 4).processors, Each(IsEmpty()));
}

TEST(Placement, StaysWithinTheAllowedProcessors) {
  const std::vector<int> allowed = {0, 1, 3, 5};
  const Placement placement = place_threads(performance_cores(Machine(kTwoSockets).topology, allowed), 3);
  EXPECT_THAT(placement.first_threads, ElementsAre(0, 1, 3));
  EXPECT_THAT(placement.processors, ElementsAre(ElementsAre(0), ElementsAre(1, 5), ElementsAre(3)));
}

TEST(Placement, LeavesOutEfficiencyCores) {
  const Machine intel("core:6 pu:1");
  intel.describe("0-1", "CoreType", "IntelCore");
  intel.describe("2-5", "CoreType", "IntelAtom");
  EXPECT_THAT(place_threads(intel.cores(), 2).processors, ElementsAre(ElementsAre(0), ElementsAre(1)));

  const Machine arm("core:8 pu:1");
  arm.describe("0-3", "LinuxCapacity", "400");
  arm.describe("4-6", "LinuxCapacity", "870");
  arm.describe("7", "LinuxCapacity", "1024");
  ASSERT_EQ(arm.cores().size(), 4);
  EXPECT_THAT(arm.cores().front().processors, ElementsAre(4));
}

TEST(Pinned, MovesTheThreadAndThenFreesIt) {
  const auto usable = [] {
    ProcessorMask mask{};
    sched_getaffinity(0, sizeof(mask), mask.data());
    return CPU_COUNT_S(sizeof(mask), mask.data());
  };
  const int before = usable();
  for (const int& processor : allowed_processors()) {
    const Pinned pinned({&processor, 1});
    EXPECT_EQ(sched_getcpu(), processor);
    EXPECT_EQ(usable(), 1);
  }
  EXPECT_EQ(usable(), before);
}

}  // namespace
}  // namespace stridewise
