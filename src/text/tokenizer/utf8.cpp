#include "text/tokenizer/utf8.h"

#include <utf8proc.h>

#include <array>

namespace stridewise {
namespace {

bool is_white_space(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

}  // namespace

// utf8proc_iterate cannot tell a character that is unfinished from one that is wrong, as a stream must.
Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {.code = lead, .size = 1};
  if (lead < 0xC2 || lead > 0xF4) return {.form = Character::Form::invalid, .size = 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  int32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    if (i == text.size()) return {.form = Character::Form::unfinished, .size = i};
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte < lowest || byte > highest) return {.form = Character::Form::invalid, .size = i};
    code = (code << 6) | (byte & 0x3F);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {.code = code, .size = size};
}

Character last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return first_character(text.substr(start));
}

size_t valid_utf8_prefix(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    if (next.form != Character::Form::valid) break;
    size += next.size;
  }
  return size;
}

void append_utf8(int32_t code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(code, bytes.data());
  text.append(bytes.begin(), bytes.begin() + size);
}

bool is_word_character(int32_t code) {
  // Letters, marks, decimal digits and letter numbers are neighbours in utf8proc's list.
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D;
}

size_t leading_space_size(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    if (!is_white_space(next.code)) break;
    size += next.size;
  }
  return size;
}

size_t trailing_space_size(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Character next = last_character(text.substr(0, text.size() - size));
    if (!is_white_space(next.code)) break;
    size += next.size;
  }
  return size;
}

}  // namespace stridewise
