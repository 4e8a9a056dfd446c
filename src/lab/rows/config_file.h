// Saving settings for another command to load.
#pragma once

#include <functional>

#include "config/config.h"

namespace stridewise {

/// YAML with the keys that were set and are wanted. It loads from any folder.
std::string portable_yaml(const Config& config, const std::function<bool(std::string_view)>& is_wanted);

}  // namespace stridewise
