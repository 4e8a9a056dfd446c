// Flags as words, and XLA's own way of splitting and quoting XLA_FLAGS.
#pragma once

#include <array>
#include <compare>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stridewise::xla {

/// The variable that carries a flag. Every plugin reads XLA_FLAGS; libtpu reads both.
enum class Channel { libtpu, xla };

inline constexpr std::array kChannels = {Channel::libtpu, Channel::xla};

constexpr const char* variable_name(Channel channel) {
  return channel == Channel::libtpu ? "LIBTPU_INIT_ARGS" : "XLA_FLAGS";
}

constexpr Channel other_channel(Channel channel) {
  return channel == Channel::libtpu ? Channel::xla : Channel::libtpu;
}

struct Flag {
  std::string name;                  ///< without dashes
  std::optional<std::string> value;  ///< without quotes; none for a bare `--name`

  auto operator<=>(const Flag&) const = default;  // NOLINT(modernize-use-nullptr): a fault of clang-tidy 14
};

/// The flag in a word such as `--name=value`, whose quotes are already gone.
Flag flag_of_word(std::string_view word);

/// `--name=value`, quoted if XLA would otherwise read it differently. libtpu knows no quotes, so there a
/// value with a space is an InputError.
std::string flag_word(const Flag& flag, Channel channel = Channel::xla);

/// The value of a variable that holds these flags.
std::string flags_text(std::span<const Flag> flags, Channel channel = Channel::xla);

struct XlaWords {
  std::vector<std::string> read;     ///< without their quotes
  std::vector<std::string> dropped;  ///< from the first word without a dash on: XLA ignores them silently
  bool unclosed_quote = false;       ///< the last word ran to the end of the text
};

XlaWords split_xla_flags(std::string_view text);

inline constexpr size_t kLargestFlagFile = 128'000;  ///< as much as a variable can hold

/// Whether XLA takes this value of XLA_FLAGS for the name of a file.
bool names_flag_file(std::string_view value);

/// The flags that a value of XLA_FLAGS stands for: itself, or the file that it names. Throws InputError if
/// that cannot be read.
std::string expand_flag_file(const std::string& value);

}  // namespace stridewise::xla
