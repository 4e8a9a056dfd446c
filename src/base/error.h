// The three ways in which a command fails. A message is one line: the cause, then the remedy.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace stridewise {

class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Bad usage, config or input file: exit status 2. Trying again cannot help.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The run failed or a check did not hold: exit status 1.
class RunError : public Error {
 public:
  using Error::Error;
};

/// The work does not fit in memory. A sweep records the point as `oom` and goes on.
class OutOfMemory : public RunError {
 public:
  using RunError::RunError;
};

}  // namespace stridewise
