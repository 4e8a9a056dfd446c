#include "base/host.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/cgroup.h"
#include "base/text.h"

namespace stridewise {
namespace {

constexpr int64_t kKibibyte = 1024;

int64_t cores_in_affinity_mask() {
  std::array<cpu_set_t, 8> mask{};  // one set holds only 1024 processors
  // The main thread's mask: a worker may have been pinned to one core.
  if (sched_getaffinity(getpid(), sizeof(mask), mask.data()) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

int64_t physical_memory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

/// What is left under a `ulimit`, of which `used_label` in the process's status counts the part in use.
int64_t room_under(decltype(RLIMIT_AS) resource, std::string_view used_label) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= static_cast<rlim_t>(kUnlimited))
    return kUnlimited;
  const int64_t used = kernel_number("/proc/self/status", used_label).value_or(0) * kKibibyte;
  return std::max<int64_t>(static_cast<int64_t>(limit.rlim_cur) - used, 0);
}

std::string cpuinfo_field(std::string_view name) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name)) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return "";
}

}  // namespace

int usable_cores() {
  // Read once, so that pinning threads later does not shrink the answer.
  static const int64_t cores = std::min(cores_in_affinity_mask(), cgroup_limits().cores);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t total_memory_bytes() { return std::min(physical_memory(), cgroup_limits().memory); }

int64_t available_memory_bytes() {
  const auto kibibytes = kernel_number("/proc/meminfo", "MemAvailable:");
  return std::min({kibibytes ? *kibibytes * kKibibyte : physical_memory(), cgroup_limits().free_memory,
                   room_under(RLIMIT_AS, "VmSize:"), room_under(RLIMIT_DATA, "VmData:")});
}

int64_t peak_memory_bytes() {
  // getrusage is second choice: its figure includes the program that started this one.
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return kernel_number("/proc/self/status", "VmHWM:").value_or(usage.ru_maxrss) * kKibibyte;
}

std::string processor_name() {
  if (std::string name = cpuinfo_field("model name"); !name.empty()) return name;
  utsname system{};  // Arm kernels give only the maker's and the design's numbers
  uname(&system);
  return std::string(trim(
      fmt::format("{} {} {}", system.machine, cpuinfo_field("CPU implementer"), cpuinfo_field("CPU part"))));
}

}  // namespace stridewise
