#pragma once

#include <string_view>

#include "cli/output.h"

namespace stridewise {

/// Help on a command, on all `keys` or, for an empty topic, on the program.
void print_help(std::string_view topic, Output& output);

}  // namespace stridewise
