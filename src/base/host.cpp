#include "base/host.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>

#include "base/cgroup.h"
#include "base/text.h"
#include "base/topology.h"

namespace stridewise {
namespace {

constexpr int64_t kKibibyte = 1024;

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

const std::vector<int>& allowed_processors() {
  static const std::vector<int> allowed = [] {
    ProcessorMask mask{};
    const bool is_known = sched_getaffinity(getpid(), sizeof(mask), mask.data()) == 0;
    const int end = is_known ? 8 * sizeof(mask) : sysconf(_SC_NPROCESSORS_ONLN);
    std::vector<int> processors;
    for (int i = 0; i < end; ++i) {
      if (!is_known || CPU_ISSET_S(i, sizeof(mask), mask.data())) processors.push_back(i);
    }
    return processors;
  }();
  return allowed;
}

int usable_cores() {
  static const int64_t cores = std::min<int64_t>(std::ssize(allowed_processors()), cgroup_limits().cores);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int default_threads() {
  static const int threads = std::clamp(static_cast<int>(own_cores().size()), 1, usable_cores());
  return threads;
}

double processor_seconds_of_others() {
  double ticks = 0;
  double spare_ticks = 0;  // of the processors beyond a container's quota, where others disturb nobody
  const std::vector<int>& allowed = allowed_processors();
  std::ifstream file("/proc/stat");
  for (std::string name; file >> name && name.starts_with("cpu"); file.ignore(1000, '\n')) {
    std::array<double, 8>
        times{};  // user, nice, system, idle, waiting for a disk, two for interrupts, stolen
    for (double& time : times) file >> time;
    if (!std::ranges::binary_search(allowed, parse_number<int>(name.substr(3)).value_or(-1))) continue;
    const double all = std::accumulate(times.begin(), times.end(), 0.0);
    ticks += all - times[3] - times[4];
    spare_ticks += all * (1 - static_cast<double>(usable_cores()) / static_cast<double>(allowed.size()));
  }
  tms own{};
  ::times(&own);
  ticks -= spare_ticks + static_cast<double>(own.tms_utime + own.tms_stime + own.tms_cutime + own.tms_cstime);
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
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
