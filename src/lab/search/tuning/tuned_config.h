// The tuner's result in the forms that users take away.
#pragma once

#include <string>

#include "config/config.h"

namespace stridewise {

/// The keys that were set, as a file that runs from any folder: paths are absolute.
std::string tuned_yaml(const Config& config, const std::function<bool(std::string_view)>& is_wanted);

/// Whether a key is about the search, and not about its result.
bool is_key_of_the_run(std::string_view key);

/// The settings that MaxText has keys for, ready for a shell.
std::string maxtext_arguments(Overrides settings);

}  // namespace stridewise
