// A container's limits, from Linux control groups of either version.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "base/files.h"

namespace stridewise {

inline constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// The tightest limits of this process's group and of all groups above it.
struct CgroupLimits {
  int64_t cores = kUnlimited;  ///< rounded down, since a thread without its full share stalls the others
  int64_t memory = kUnlimited;
  int64_t free_memory = kUnlimited;  ///< file pages count as free: the kernel drops them on demand
};

/// `root` is the folder that holds `proc` and `sys`.
CgroupLimits cgroup_limits(const fs::path& root = "/");

/// The number after `label` at the start of a line in a kernel file, or the file's first number.
std::optional<int64_t> kernel_number(const fs::path& file, std::string_view label = "");

}  // namespace stridewise
