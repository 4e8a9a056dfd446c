#include "lab/search/tuning/tuned_config.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/text.h"
#include "config/keys.h"
#include "lab/measure/points.h"

namespace stridewise {
namespace {

constexpr auto kKeysOfTheRun =
    std::to_array<std::string_view>({"run_name", "budget", "goal", "max_memory_gb", "max_step_ms", "max_kl",
                                     "inference_metadata_file", "target"});

constexpr auto kKeysUnknownToMaxText =
    std::to_array<std::string_view>({"threads", "isa", "huge_pages", "backend", "cache_fill", "device_count",
                                     "pjrt_plugin", "allow_fallback", "flag_defaults", "flag_groups"});

// `model` may be a Hugging Face id, which is no file here.
Config with_absolute_paths(const Config& config) {
  Overrides paths;
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) {
      if (key.type != KeyType::path || config.origin(key.name) == Origin::derived) continue;
      const fs::path path = config.text(key.name);
      if (path.is_absolute() || !is_present(path)) continue;
      paths.emplace_back(key.name, fs::absolute(path).lexically_normal().string());
    }
  }
  return config.with(paths);
}

}  // namespace

std::string tuned_yaml(const Config& config) {
  const Config portable = with_absolute_paths(config);
  std::string yaml = "# Settings chosen by `stridewise tune`. Every other key has its default.\n";
  for (const std::string& line : split(portable.to_yaml(), '\n')) {
    const std::string key = line.substr(0, line.find(':'));
    if (find_key(key) == nullptr || std::ranges::count(kKeysOfTheRun, key) > 0) continue;
    // The file holds the preset's values itself, so that the preset cannot undo a tuned one.
    const Origin origin = portable.origin(key == "applied_preset" ? "model_name" : key);
    if (origin != Origin::builtin && origin != Origin::derived) yaml += line + '\n';
  }
  return yaml;
}

std::string maxtext_arguments(Overrides settings) {
  std::erase_if(settings, [](const auto& setting) {
    return std::ranges::count(kKeysUnknownToMaxText, setting.first) > 0 || is_compiler_flag(setting.first) ||
           (is_part_order_key(setting.first) && setting.second.empty());
  });
  return arguments_text(settings);
}

}  // namespace stridewise
