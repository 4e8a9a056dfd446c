// A literal is respelt as JSON, so that one parser checks its structure and its limits.
#include "text/chat/literals.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "text/chat/reply_format.h"

namespace stridewise {
namespace {

std::string json_escape_of(uint32_t code) {
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

// `text` follows a backslash. As in Python, one that starts no escape stands for itself.
std::string take_escape(std::string_view& text) {
  const char kind = text.empty() ? ' ' : text.front();
  if (std::string_view(R"("\/bfnrt')").find(kind) != std::string::npos) {
    text.remove_prefix(1);
    return kind == '\'' ? "'" : std::string{'\\', kind};
  }
  const size_t digits = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
  if (digits == 0 || text.size() <= digits) return R"(\\)";
  uint32_t code = 0;
  const char* end = text.data() + 1 + digits;
  if (std::from_chars(text.data() + 1, end, code, 16).ptr != end || code > 0x10FFFF) return R"(\\)";
  text.remove_prefix(1 + digits);
  return json_escape_of(code);
}

std::string_view quote_at_start(std::string_view text) {
  for (const std::string_view quote :
       std::array<std::string_view, 5>{kGemmaQuote, R"(""")", "'''", "\"", "'"}) {
    if (text.starts_with(quote)) return quote;
  }
  return {};
}

// LFM2's template escapes no apostrophe, so one ends a string only where a string can end.
bool closes_string(std::string_view text, std::string_view quote) {
  if (!text.starts_with(quote)) return false;
  return quote != "'" || past_blanks(text.substr(1)).substr(0, 1).find_first_not_of(",:)]}") != 0;
}

// False if the string has no end.
bool respell_string(std::string_view& text, std::string_view quote, std::string& json) {
  json += '"';
  for (text.remove_prefix(quote.size()); !closes_string(text, quote);) {
    if (text.empty()) return false;
    const unsigned char byte = text.front();
    text.remove_prefix(1);
    if (byte == '\\' && quote != kGemmaQuote) {
      json += take_escape(text);
    } else if (byte < ' ' || byte == '"' || byte == '\\') {
      json += json_escape_of(byte);
    } else {
      json += static_cast<char>(byte);
    }
  }
  text.remove_prefix(quote.size());
  json += '"';
  return true;
}

// A number, a constant or a bare key.
bool respell_word(std::string_view& text, bool may_be_key, std::string& json) {
  const size_t size = std::min(text.find_first_of(",:()[]{}<\"'\n"), text.size());
  const std::string_view word = trim(text.substr(0, size));
  text.remove_prefix(size);
  if (may_be_key && text.starts_with(':')) {
    json += dump_json(word);
  } else {
    json += word == "None" ? "null" : is_among(word, {"True", "False"}) ? to_lower(word) : std::string(word);
    json += ' ';  // two words must not join
  }
  return size > 0;
}

}  // namespace

std::string_view past_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

Json take_literal(std::string_view& text) {
  std::string json;
  std::string_view rest = text;
  int depth = 0;
  do {
    rest = past_blanks(rest);
    if (rest.empty()) return Json::value_t::discarded;
    const char mark = rest.front();
    if (std::string_view("([{,:}])").find(mark) == std::string::npos) {
      const std::string_view quote = quote_at_start(rest);
      if (quote.empty() ? !respell_word(rest, depth > 0, json) : !respell_string(rest, quote, json))
        return Json::value_t::discarded;
      continue;
    }
    const bool closes = mark == ')' || mark == ']' || mark == '}';
    depth += closes ? -1 : mark == ',' || mark == ':' ? 0 : 1;
    if (closes && json.ends_with(',')) json.pop_back();
    json += mark == '(' ? '[' : mark == ')' ? ']' : mark;
    rest.remove_prefix(1);
  } while (depth > 0);
  Json value = try_parse_json(json, "a tool call");
  if (!value.is_discarded()) text = rest;
  return value;
}

}  // namespace stridewise
