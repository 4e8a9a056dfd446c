// Compiling for a target in child processes: a compiler that aborts, or keeps memory, takes only the child.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "inference/targets/program_report.h"
#include "inference/targets/target_setup.h"

namespace stridewise {

/// No plugin may be loaded in the process that uses it.
class TargetCompiler {
 public:
  /// A report for each program, up to the first that the device's memory cannot hold. A program that was
  /// compiled before under the same options is not compiled again, and its `compile_seconds` is then 0.
  /// Throws with the compiler's own words if it fails or dies.
  std::vector<ProgramReport> report(const TargetSetup& setup, std::span<const xla::Program> programs);

 private:
  std::map<std::string, ProgramReport> known_;
};

}  // namespace stridewise
