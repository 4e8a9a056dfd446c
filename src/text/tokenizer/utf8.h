// Walking over UTF-8, and the Unicode properties that tokenizers ask about.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace stridewise {

struct Character {
  enum class Form { valid, unfinished, invalid };
  Form form = Form::valid;
  int32_t code = 0;
  size_t size = 0;  ///< in bytes; if not valid, those that one U+FFFD stands for
};

/// `text` must not be empty.
Character first_character(std::string_view text);
/// `text` must be valid and not empty.
Character last_character(std::string_view text);

/// The length of the longest prefix that is valid UTF-8.
size_t valid_utf8_prefix(std::string_view text);

void append_utf8(int32_t code, std::string& text);

bool is_word_character(int32_t code);

/// The bytes of Unicode white space at either end of a valid text.
size_t leading_space_size(std::string_view text);
size_t trailing_space_size(std::string_view text);

}  // namespace stridewise
