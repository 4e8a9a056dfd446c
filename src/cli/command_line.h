#pragma once

#include <string>
#include <vector>

namespace stridewise {

/// Runs `COMMAND [CONFIG.yml] [key=value ...] [--json]` and returns the exit status.
int run_command_line(std::vector<std::string> words);

}  // namespace stridewise
