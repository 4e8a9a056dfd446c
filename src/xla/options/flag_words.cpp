#include "xla/options/flag_words.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace stridewise::xla {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

bool is_quote(char letter) { return letter == '\'' || letter == '"'; }

/// Where a quoted value opens, which is only directly after `-name=`.
std::optional<size_t> opening_quote(std::string_view text) {
  const auto in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  const size_t equals = std::ranges::find_if_not(text, in_name) - text.begin();
  const bool quoted =
      text.starts_with('-') && equals + 1 < text.size() && text[equals] == '=' && is_quote(text[equals + 1]);
  return quoted ? std::optional(equals + 1) : std::nullopt;
}

/// Takes the first word off `text`, which starts with one.
std::string take_word(std::string_view& text, bool& unclosed_quote) {
  const std::optional<size_t> opening = opening_quote(text);
  size_t at = opening.value_or(std::min(text.find_first_of(kBlanks), text.size()));
  std::string word(text.substr(0, at));
  if (opening) {
    const char quote = text[at];
    for (++at; at < text.size() && text[at] != quote; ++at) {
      if (quote == '"' && text[at] == '\\' && at + 1 < text.size()) ++at;
      word += text[at];
    }
    unclosed_quote = at == text.size();
    if (!unclosed_quote) ++at;
  }
  text.remove_prefix(at);
  return word;
}

std::string double_quoted(std::string_view value) {
  std::string quoted = "\"";
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

}  // namespace

Flag flag_of_word(std::string_view word) {
  for (int dash = 0; dash < 2 && word.starts_with('-'); ++dash) word.remove_prefix(1);
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos) return {std::string(word)};
  return {std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))};
}

std::string flag_word(const Flag& flag, Channel channel) {
  if (!flag.value) return "--" + flag.name;
  const std::string& value = *flag.value;
  if (channel == Channel::libtpu && value.find(' ') != std::string::npos) {
    throw InputError("{}={}: LIBTPU_INIT_ARGS cannot hold a value with a space", flag.name, value);
  }
  const bool plain = channel == Channel::libtpu || value.empty() ||
                     (value.find_first_of(kBlanks) == std::string::npos && !is_quote(value.front()));
  return fmt::format("--{}={}", flag.name, plain ? value : double_quoted(value));
}

std::string flags_text(std::span<const Flag> flags, Channel channel) {
  return join(flags, " ", [&](const Flag& flag) { return flag_word(flag, channel); });
}

XlaWords split_xla_flags(std::string_view text) {
  XlaWords words;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    if (text.empty()) return words;
    const bool is_read = words.dropped.empty() && text.front() == '-';
    (is_read ? words.read : words.dropped).push_back(take_word(text, words.unclosed_quote));
  }
}

bool names_flag_file(std::string_view value) { return !value.empty() && !trim(value).starts_with('-'); }

std::string expand_flag_file(const std::string& value) {
  if (!names_flag_file(value)) return value;
  try {
    return read_bytes(value, kLargestFlagFile);
  } catch (const InputError& error) {
    if (is_present(value)) throw InputError("XLA_FLAGS names a file: {}", error.what());
    throw InputError(
        "XLA takes XLA_FLAGS='{}' for a file name, as it does not start with --, and no such file can be "
        "read",
        value);
  }
}

}  // namespace stridewise::xla
