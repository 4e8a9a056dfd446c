// Compiled programs, kept from engine to engine so that a sweep compiles only what a point changes.
#pragma once

#include <list>
#include <memory>
#include <string>

#include "backends/xla/programs.h"

namespace stridewise::xla {

struct CompiledProgram {
  std::string text;
  CompileOptions options;
  std::vector<ArraySpec> results;
  std::unique_ptr<Executable> executable;
  std::string fusion;  ///< the verdict on the optimized module
  bool has_fused_call = false;
};

class ExecutableCache {
 public:
  /// Enough for the 24 orders of both caches, each with its step, insert and fill.
  static constexpr size_t kCapacity = 128;

  explicit ExecutableCache(Compiler& compiler) : compiler_(compiler) {}

  /// Null unless this very program was compiled with these options, and used lately enough.
  std::shared_ptr<CompiledProgram> find(const Program& program, const CompileOptions& options);
  std::shared_ptr<CompiledProgram> compile(Program program, const CompileOptions& options);

 private:
  Compiler& compiler_;
  std::list<std::shared_ptr<CompiledProgram>> recent_;  ///< the latest used first
};

}  // namespace stridewise::xla
