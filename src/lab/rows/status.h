// What became of a point.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stridewise {

enum class Status {
  ok,
  estimate,  ///< its figures are a compiler's, and nothing was run
  wrong,     ///< its output failed the check
  over_max_kl,
  over_max_memory_gb,
  over_max_step_ms,
  over_latency_targets,
  oom,
  failed,
};

/// As rows and the history spell it.
std::string status_name(Status status);
std::optional<Status> status_named(std::string_view name);

/// Whether the point works, and only a limit that the user set bars it.
constexpr bool is_over_a_limit(Status status) {
  return status == Status::over_max_kl || status == Status::over_max_memory_gb ||
         status == Status::over_max_step_ms || status == Status::over_latency_targets;
}

/// Why a point cannot win.
struct Fault {
  Status status = Status::failed;
  std::string reason;
};

}  // namespace stridewise
