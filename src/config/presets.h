// The shapes that `model_name` stands for.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace stridewise {

std::vector<std::string> preset_names();

/// The keys that a built-in preset sets.
std::optional<Overrides> builtin_preset(std::string_view name);

}  // namespace stridewise
