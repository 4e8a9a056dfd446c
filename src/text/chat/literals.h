// Reading a value that a model has written in JSON's, Python's or Gemma's way.
#pragma once

#include <string_view>

#include "base/json.h"

namespace stridewise {

inline constexpr std::string_view kBlanks = " \t\r\n";

/// The text from its first byte that is not blank.
std::string_view past_blanks(std::string_view text);

/// Takes the value with which the text starts. If there is none, the result `is_discarded` and the text
/// stays. Throws InputError past the limits on JSON.
Json take_literal(std::string_view& text);

}  // namespace stridewise
