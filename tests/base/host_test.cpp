#include "base/host.h"

#include <sys/resource.h>

#include <thread>

#include "base/cgroup.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

TEST(Cgroup, VersionTwoTakesTheTightestOfNestedGroups) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/pods/job\n");
  root.write("proc/self/mountinfo",
             "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
             "30 21 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/pods/memory.max", "9000\n");
  root.write("sys/fs/cgroup/pods/memory.current", "8000\n");
  root.write("sys/fs/cgroup/pods/memory.stat", "anon 7000\ninactive_file 600\nactive_file 400\n");
  root.write("sys/fs/cgroup/pods/job/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/pods/job/memory.current", "1000\n");
  root.write("sys/fs/cgroup/pods/other/memory.max", "1\n");
  const CgroupLimits limits = cgroup_limits(root.path());
  EXPECT_EQ(limits.cores, 2);
  EXPECT_EQ(limits.memory, 5000);
  EXPECT_EQ(limits.free_memory, 2000);
}

TEST(Cgroup, VersionOneInAContainerThatSeesOnlyItsOwnGroup) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/c1\n3:memory:/docker/c1/inner\n");
  root.write("proc/self/mountinfo",
             "31 30 0:27 /docker/c1 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
             "32 30 0:28 /docker/c1 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/inner/memory.limit_in_bytes", "4096\n");
  root.write("sys/fs/cgroup/memory/inner/memory.usage_in_bytes", "1096\n");
  root.write("sys/fs/cgroup/memory/inner/memory.stat", "inactive_file 5\ntotal_inactive_file 1000\n");
  const CgroupLimits limits = cgroup_limits(root.path());
  EXPECT_EQ(limits.cores, 1);
  EXPECT_EQ(limits.memory, 4096);
  EXPECT_EQ(limits.free_memory, 4000);
}

TEST(Cgroup, NoGroupsMeansNoLimits) {
  const CgroupLimits limits = cgroup_limits(ScratchFolder().path());
  EXPECT_EQ(limits.cores, kUnlimited);
  EXPECT_EQ(limits.memory, kUnlimited);
}

TEST(Host, FiguresAgreeWithEachOther) {
  EXPECT_GE(usable_cores(), 1);
  EXPECT_LE(usable_cores(), std::thread::hardware_concurrency());
  EXPECT_LE(available_memory_bytes(), total_memory_bytes());
  EXPECT_GT(peak_memory_bytes(), 100'000);
  EXPECT_NE(processor_name(), "");
}

TEST(Host, AnAddressSpaceLimitBoundsAvailableMemory) {
  constexpr int64_t kRoom = 64 << 20;
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &before), 0);
  rlimit tight = before;
  tight.rlim_cur = kernel_number("/proc/self/status", "VmSize:").value_or(0) * 1024 + kRoom;
  ASSERT_EQ(setrlimit(RLIMIT_AS, &tight), 0);
  const int64_t available = available_memory_bytes();
  ASSERT_EQ(setrlimit(RLIMIT_AS, &before), 0);
  EXPECT_GT(available, kRoom / 2);
  EXPECT_LT(available, kRoom * 2);
}

}  // namespace
}  // namespace stridewise::testing
