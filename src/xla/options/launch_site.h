// What the machine that launches a job says about it: its variables and its plugins.
#pragma once

#include <optional>
#include <vector>

#include "config/config.h"
#include "xla/pjrt/plugin_file.h"

namespace stridewise::xla {

/// AXLearn's launcher describes a job in two variables, which stand in for keys that were not given.
Config with_launcher_variables(const Config& config);

/// The target's plugin. With no target, all that are installed, led by the one that the variables are for.
std::vector<PluginFile> plugins_to_ask(const Config& config, const std::optional<Target>& target);

}  // namespace stridewise::xla
