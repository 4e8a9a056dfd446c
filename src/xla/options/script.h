// The variables that a piece of a shell script sets, read without running it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

namespace stridewise::xla {

/// The last value of each `wanted` variable that the script assigns. Quotes, comments, continued lines and
/// `$NAME` are read as a shell reads them, and other commands are passed over. A wanted variable starts
/// empty, and any other as in the environment. Throws InputError for a value that only running the script
/// would tell.
std::map<std::string, std::string> script_assignments(std::string_view script,
                                                      std::span<const std::string> wanted);

}  // namespace stridewise::xla
