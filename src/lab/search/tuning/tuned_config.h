// The tuner's result in the forms that users take away.
#pragma once

#include <string>

#include "config/config.h"

namespace stridewise {

/// The keys that were set, as a file that runs from any folder: paths are absolute, and what belongs to the
/// tuning run alone is left out.
std::string tuned_yaml(const Config& config);

/// The settings that MaxText has keys for, ready for a shell.
std::string maxtext_arguments(Overrides settings);

}  // namespace stridewise
