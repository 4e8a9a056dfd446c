// Running another program so that XLA dumps what it compiles.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"

namespace stridewise::xla {

struct DumpedRun {
  std::vector<std::string> command;
  fs::path folder;
  bool enable_fmha = true;
  bool several_processes = false;
  bool keep_stdout_clean = false;  ///< send what the command prints to standard error
};

/// Runs the command and waits. Throws InputError if it cannot be started.
ChildResult run_with_dump(const DumpedRun& run);

}  // namespace stridewise::xla
