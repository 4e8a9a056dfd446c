// Options for one compilation, as PJRT's `env_option_overrides` takes them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

namespace stridewise::xla {

using OptionValue = std::variant<bool, int64_t, double, std::string>;

/// By name, without dashes.
using CompileOptions = std::map<std::string, OptionValue>;

}  // namespace stridewise::xla
