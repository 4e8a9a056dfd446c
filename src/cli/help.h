#pragma once

#include <string_view>

#include "cli/output.h"

namespace stridewise {

/// Help on a command, on all `keys` or, for an empty topic, on the program. A command's fits one screen,
/// unless `all` asks for every key that it reads.
void print_help(std::string_view topic, bool all, Output& output);

}  // namespace stridewise
