#pragma once

#include <cstdlib>

#include "base/process.h"

namespace stridewise::testing {

/// Changes variables until it ends.
class ScopedEnvironment {
 public:
  explicit ScopedEnvironment(const EnvironmentChanges& changes) {
    for (const auto& [name, value] : changes) {
      const char* before = std::getenv(name.c_str());
      before_[name] = before == nullptr ? std::nullopt : std::optional<std::string>(before);
    }
    change_environment(changes);
  }
  ~ScopedEnvironment() { change_environment(before_); }
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;

 private:
  EnvironmentChanges before_;
};

}  // namespace stridewise::testing
