// Running the built program as a user would. Link stridewise_test_program to use it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "support/files.h"

namespace stridewise::testing {

using Arguments = std::vector<std::string>;

/// `first`, then `more`.
Arguments operator+(Arguments first, const Arguments& more);

struct ProgramOptions {
  std::map<std::string, std::string> environment;  ///< added to this process's, less its `M_` variables
  std::filesystem::path folder;                    ///< the working folder; a scratch one if empty
  std::string limits;                              ///< options of the shell's `ulimit`, such as "-v 1000000"
};

struct ProgramResult {
  int status = 0;  ///< the exit status, or 128 + the signal
  std::string out;
  std::string err;
  int64_t peak_memory_bytes = 0;

  /// Standard output as strict JSON. Throws unless it is exactly one document.
  Json json() const;
};

/// The program, started at once. If it still runs when this object ends, it is killed.
class RunningProgram {
 public:
  explicit RunningProgram(const Arguments& arguments, const ProgramOptions& options = {});
  ~RunningProgram();
  RunningProgram(const RunningProgram&) = delete;
  RunningProgram& operator=(const RunningProgram&) = delete;

  bool is_running() const;
  void kill(int signal) const;
  ProgramResult wait();

 private:
  ScratchFolder scratch_;
  pid_t process_ = 0;
};

ProgramResult run_program(const Arguments& arguments, const ProgramOptions& options = {});

/// Runs with --json and returns the document. Throws, with standard error, unless the exit status is 0.
Json run_json(const Arguments& arguments, const ProgramOptions& options = {});

/// The argument `model=` for one of tests/data/tiny-models.
std::string tiny_model_argument(const std::string& family = "llama");

}  // namespace stridewise::testing
