#include "lab/search/tuning/tuned_config.h"

#include <algorithm>
#include <array>

#include "config/keys.h"
#include "lab/measure/points.h"
#include "lab/rows/config_file.h"

namespace stridewise {
namespace {

constexpr auto kKeysOfTheRun =
    std::to_array<std::string_view>({"run_name", "budget", "goal", "max_memory_gb", "max_step_ms", "max_kl",
                                     "inference_metadata_file", "target"});

constexpr auto kKeysUnknownToMaxText =
    std::to_array<std::string_view>({"threads", "isa", "huge_pages", "backend", "cache_fill", "device_count",
                                     "pjrt_plugin", "allow_fallback", "flag_defaults", "flag_groups"});

}  // namespace

std::string tuned_yaml(const Config& config, const std::function<bool(std::string_view)>& is_wanted) {
  return "# Settings chosen by `stridewise tune`. Every other key has its default.\n" +
         portable_yaml(config, is_wanted);
}

bool is_key_of_the_run(std::string_view key) { return std::ranges::count(kKeysOfTheRun, key) > 0; }

std::string maxtext_arguments(Overrides settings) {
  std::erase_if(settings, [](const auto& setting) {
    return std::ranges::count(kKeysUnknownToMaxText, setting.first) > 0 || is_compiler_flag(setting.first) ||
           (is_part_order_key(setting.first) && setting.second.empty());
  });
  return arguments_text(settings);
}

}  // namespace stridewise
