#include "base/cgroup.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "base/text.h"

namespace stridewise {
namespace {

/// Version 2 has one hierarchy for all controllers, named here by the empty string.
constexpr std::string_view kUnified;

bool lists_controller(std::string_view list, std::string_view controller) {
  return std::ranges::count(split(list, ','), controller) > 0;
}

// Lines of /proc/self/cgroup: "4:cpu,cpuacct:/docker/abc", or "0::/user.slice" in version 2.
std::optional<fs::path> own_group(const fs::path& root, std::string_view controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    if (lists_controller(controllers, controller)) return group;
  }
  return std::nullopt;
}

// The folders of the process's group and of its visible ancestors.
// Lines of mountinfo: "ID PARENT DEVICE TOP_GROUP MOUNT_POINT ... - TYPE SOURCE OPTIONS".
std::vector<fs::path> group_folders(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  const auto group = own_group(root, controller);
  if (!group) return folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const bool matches = controller == kUnified
                             ? dash[1] == "cgroup2"
                             : dash[1] == "cgroup" && lists_controller(dash[3], controller);
    if (!matches) continue;
    folders.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path& part : group->lexically_relative(fields[3])) {
      if (part == "." || part == "..") break;
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

void limit_cores(CgroupLimits& limits, int64_t quota, int64_t period) {
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, std::max<int64_t>(quota / period, 1));
}

void limit_memory(CgroupLimits& limits, const fs::path& limit_file, const fs::path& usage_file,
                  const std::string& stat_prefix) {
  const auto limit = kernel_number(limit_file);
  if (!limit) return;
  const fs::path stat = limit_file.parent_path() / "memory.stat";
  const int64_t file_pages = kernel_number(stat, stat_prefix + "inactive_file").value_or(0) +
                             kernel_number(stat, stat_prefix + "active_file").value_or(0);
  const int64_t used = std::max<int64_t>(kernel_number(usage_file).value_or(0) - file_pages, 0);
  limits.memory = std::min(limits.memory, *limit);
  limits.free_memory = std::min(limits.free_memory, std::max<int64_t>(*limit - used, 0));
}

}  // namespace

std::optional<int64_t> kernel_number(const fs::path& file, std::string_view label) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    int64_t number = 0;
    if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> number) return number;
  }
  return std::nullopt;
}

CgroupLimits cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  for (const fs::path& folder : group_folders(root, kUnified)) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(folder / "cpu.max") >> quota >> period;  // "max 100000" leaves both at 0
    limit_cores(limits, quota, period);
    limit_memory(limits, folder / "memory.max", folder / "memory.current", "");
  }
  for (const fs::path& folder : group_folders(root, "cpu")) {
    limit_cores(limits, kernel_number(folder / "cpu.cfs_quota_us").value_or(0),
                kernel_number(folder / "cpu.cfs_period_us").value_or(0));
  }
  for (const fs::path& folder : group_folders(root, "memory")) {
    limit_memory(limits, folder / "memory.limit_in_bytes", folder / "memory.usage_in_bytes", "total_");
  }
  return limits;
}

}  // namespace stridewise
