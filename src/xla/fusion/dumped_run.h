// Running another program so that XLA dumps what it compiles.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/process.h"

namespace stridewise::xla {

struct DumpedRun {
  std::vector<std::string> command;
  std::filesystem::path folder;
  bool enable_fmha = true;
  bool several_processes = false;
};

/// Runs the command and waits. What it prints goes to standard error, since standard output holds the
/// verdict. Throws InputError if it cannot be started.
ChildResult run_with_dump(const DumpedRun& run);

}  // namespace stridewise::xla
