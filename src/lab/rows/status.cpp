#include "lab/rows/status.h"

#include <algorithm>
#include <array>

namespace stridewise {
namespace {

constexpr auto kStatusNames =
    std::to_array<std::string_view>({"ok", "estimate", "wrong", "over_max_kl", "over_max_memory_gb",
                                     "over_max_step_ms", "over_latency_targets", "oom", "failed"});

}  // namespace

std::string status_name(Status status) { return std::string(kStatusNames.at(static_cast<size_t>(status))); }

std::optional<Status> status_named(std::string_view name) {
  const size_t index = std::ranges::find(kStatusNames, name) - kStatusNames.begin();
  return index < kStatusNames.size() ? std::optional(static_cast<Status>(index)) : std::nullopt;
}

}  // namespace stridewise
