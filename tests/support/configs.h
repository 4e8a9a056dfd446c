// Configs from a few words, and the error that bad input gets.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "config/config.h"

namespace stridewise::testing {

inline Config config_of(const std::vector<std::string>& arguments, const Environment& environment = {}) {
  return load_config(arguments, environment);
}

/// Matches a function that throws an InputError whose message has all these parts.
template <typename... Parts>
auto refuses_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<InputError>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace stridewise::testing
