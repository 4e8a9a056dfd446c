// Text for a shell, and from a failed program.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/process.h"

namespace stridewise {

std::string in_single_quotes(std::string_view text);

/// The text as one word that a POSIX shell leaves exactly as it is. In `name=value` only the value is quoted.
std::string quote_for_shell(std::string_view text);

std::string shell_line(std::span<const std::string> words);

/// Why a program failed, on one line: its output from the first error on, or else its last line or its
/// status.
std::string failure_text(const ChildResult& result);

}  // namespace stridewise
