#include "xla/options/launch_site.h"

#include <string>
#include <utility>

#include "base/log.h"
#include "base/process.h"
#include "config/keys.h"

namespace stridewise::xla {

Config with_launcher_variables(const Config& config) {
  Overrides keys;
  for (const auto& [key, variable] : {std::pair{"target", "TPU_TYPE"}, {"num_slices", "NUM_TPU_SLICES"}}) {
    const std::string value = environment_value(variable);
    const bool is_given = config.text(key) != find_key(key)->default_value;
    if (is_given || value.empty() || value == "none") continue;
    note("using {}={} from {}", key, value, variable);
    keys.emplace_back(key, value);
  }
  return config.with(keys);
}

std::vector<PluginFile> plugins_to_ask(const Config& config, const std::optional<Target>& target) {
  using enum Platform;
  if (const std::string given = config.text("pjrt_plugin"); !given.empty()) {
    return {target ? require_plugin(target->platform, given) : describe_plugin(given)};
  }
  std::vector<Platform> platforms = {attached_accelerator().value_or(cpu), cuda, tpu, cpu};
  if (!environment_value("LIBTPU_INIT_ARGS").empty()) platforms.insert(platforms.begin(), tpu);
  if (environment_value("XLA_FLAGS").find("xla_gpu_") != std::string::npos)
    platforms.insert(platforms.begin(), cuda);
  if (target) platforms = {target->platform};
  std::vector<PluginFile> plugins;
  for (const Platform platform : platforms) {
    if (const auto plugin = find_plugin(platform)) plugins.push_back(*plugin);
  }
  return plugins;
}

}  // namespace stridewise::xla
