// Options with dashes, of the program and of each command. Nothing here looks past a `--`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace stridewise {

struct Option {
  std::string names;  ///< "-o,--output"
  /// A `bool` takes no value, a vector keeps every value given, and the rest keep the last.
  std::variant<bool*, int*, std::optional<int>*, std::string*, std::vector<std::string>*> target;
  std::string_view help;
  std::string_view value;  ///< its placeholder in the help. "{a,b}" also allows only these
  int least = 1;           ///< of a number
};

/// Sets the targets, and returns the long names of the options given. Every other word stays, in order.
std::vector<std::string> take_options(std::vector<std::string>& words, const std::vector<Option>& options);

/// Removes `--` and what follows, which is another program's command line, and returns the latter.
std::optional<std::vector<std::string>> take_command(std::vector<std::string>& words);

/// The first word with a dash, without its `=value`; empty if there is none.
std::string unknown_option(std::span<const std::string> words);

/// Throws for such a word, with the remedy.
void refuse_options(std::span<const std::string> words, std::string_view remedy);

/// "--output"; of several, the first.
std::string long_name(const Option& option);

std::string options_help(std::string_view title, const std::vector<Option>& options);

}  // namespace stridewise
