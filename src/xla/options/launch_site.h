// What the machine that launches a job says about it: its variables, lists of flags and plugins.
#pragma once

#include <optional>
#include <vector>

#include "config/config.h"
#include "xla/options/plan.h"
#include "xla/pjrt/plugin_file.h"

namespace stridewise::xla {

/// AXLearn's launcher describes a job in two variables, which stand in for keys that were not given.
Config with_launcher_variables(const Config& config);

/// The variables that would carry a list of flags, each in the one that reads it. An item is a flag or the
/// name of a file of them, where `#` starts a comment line.
FlagVariables variables_of_list(const std::vector<std::string>& items);

/// The target's plugin. With no target, all that are installed, led by the one that the variables are for.
std::vector<PluginFile> plugins_to_ask(const Config& config, const std::optional<Target>& target,
                                       const FlagVariables& variables);

}  // namespace stridewise::xla
