// The one list of commands, which drives dispatch and `--help`.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"

namespace stridewise {

struct Command {
  std::string_view name;
  std::string_view alias;  ///< MaxText's name for the same program, if it differs
  std::string_view summary;
  std::vector<std::string> examples;  ///< the arguments of typical calls
  void (*run)(const Config&, Output&) = nullptr;
  void (*run_as_alias)(const Config&, Output&) = nullptr;  ///< if that differs
  /// In place of `run`, for a command whose arguments are not a config.
  void (*run_words)(std::vector<std::string>, Output&) = nullptr;
  std::string (*usage)() = nullptr;    ///< the help of such a command
  std::vector<std::string_view> keys;  ///< the common ones, which `--help` lists
  /// The others that it uses: keys, titles of groups, and `-KEY` for one of a group that it does not use.
  std::vector<std::string_view> more_keys;

  bool uses(std::string_view key) const;
};

std::span<const Command> commands();
std::vector<std::string> command_names();

/// Warns if the command does not use the key.
void name_unused_key(const Command& command, const std::string& key);

/// Warns of each argument and `M_` variable that can have no effect on the command.
void name_unused_keys(const Command& command, const Config& config);

/// By name or alias. The error for any other word suggests the nearest.
const Command& find_command(std::string_view word);

}  // namespace stridewise
