// Bounds on a YAML text, checked before any of it is built. Aliases can make a short text stand for an
// endless one.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stridewise {

inline constexpr size_t kLargestYamlFile = 1'000'000;

/// Throws InputError, naming `source`, for a text past a limit or with a second document, and yaml-cpp's own
/// exceptions for one that is not YAML.
void check_yaml_limits(const std::string& text, std::string_view source);

}  // namespace stridewise
