// The names and `key=value` words of a command that takes no config.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace stridewise {

struct Arguments {
  /// A word with `=` is a key and a value, unless it names a file and `most_files` are not given yet.
  explicit Arguments(std::vector<std::string> given, size_t most_files = SIZE_MAX);

  /// Removes the key and returns its last value; empty if it was not given.
  std::string take(std::string_view key);

  /// Likewise for `threshold`, which is `5%` or `0.05`.
  double take_threshold();

  /// Throws if any key is left. `allowed` are those that `command` has.
  void refuse_other_keys(std::string_view command, const std::vector<std::string>& allowed) const;

  std::vector<std::string> words;
  Overrides keys;
};

}  // namespace stridewise
