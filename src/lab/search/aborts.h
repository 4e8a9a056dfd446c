// Doing work in a child process, so that a plugin that aborts costs one task.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/json.h"

namespace stridewise {

/// How a process that may die in a plugin tells of its tasks, and learns of those that killed its
/// forerunners.
struct Aborts {
  std::function<void(const std::string&)> announce = [](const std::string&) {};
  std::map<std::string, std::string> endings;  ///< by task

  /// Announces the task, or throws RunError if it has ended a process before.
  void begin(const std::string& task) const;
};

/// Returns the result of `work`, or throws its error. A child that dies is followed by another, until one
/// dies twice at one task or before any. This process must not have loaded a plugin.
Json run_surviving_aborts(const std::function<Json(const Aborts&)>& work);

}  // namespace stridewise
