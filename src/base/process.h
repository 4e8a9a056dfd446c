// Running other programs, and parts of this one, in child processes. No shell is involved.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace stridewise {

/// Variables to set in a child, on top of this process's. An empty optional removes one.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

struct ChildOptions {
  EnvironmentChanges environment;
  bool capture = false;  ///< collect both output streams; otherwise the child shares ours
};

struct ChildResult {
  int status = 0;  ///< the exit status, or 128 + the signal
  int signal = 0;  ///< the signal that ended the child; 0 if it exited
  std::string out;
  std::string err;
};

/// `ending` is as `waitpid` gives it.
ChildResult child_result(int ending, std::string out, std::string err);

/// For `exec`: pointers into the words, then a null one.
std::vector<char*> c_strings(const std::vector<std::string>& words);

/// "exit status 3", "signal 6 (Aborted)".
std::string ending_text(const ChildResult& result);

/// The variable's value; empty if it is not set.
std::string environment_value(const char* name);

void change_environment(const EnvironmentChanges& changes);

/// For `exec`: this process's variables with those changes, as `NAME=value`.
std::vector<std::string> environment_after(const EnvironmentChanges& changes);

/// What starts this program again.
fs::path own_program();

/// The first program of this name on PATH.
std::optional<fs::path> find_program(const std::string& name);

/// Runs a program and waits for it. Throws InputError if it cannot be started.
ChildResult run_child(const std::vector<std::string>& arguments, const ChildOptions& options = {});

/// Runs `work` in a copy of this process, which exits with its result and dies with its parent. An exception
/// is printed and gives status 1. Only the calling thread is copied, so call this before a plugin is loaded.
ChildResult run_forked(const std::function<int()>& work, const ChildOptions& options = {});

/// Replaces this process with a program. Throws InputError if it cannot be started.
[[noreturn]] void replace_process(const std::vector<std::string>& arguments,
                                  const EnvironmentChanges& changes);

}  // namespace stridewise
