// What `server=` starts: a user's command with its values filled in, or our own `serve`.
#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "config/config.h"

namespace stridewise::load {

inline constexpr const char* kOwnServer = "stridewise";

/// Whether a key has any effect on our own `serve`.
bool is_serving_key(std::string_view key);

/// Words as a shell parts them, by spaces, quotes and backslashes, with nothing expanded.
std::vector<std::string> split_command(std::string_view command);

struct ServerCommand {
  std::vector<std::string> words;  ///< with their `{NAME}`s still in them
  Overrides values;                ///< of all those but the port
  std::string own_config;          ///< the YAML of our own server, which reads it from `{config}`
  EnvironmentChanges environment;

  /// A value stays within its word and is not searched again. A word that is only an empty value is dropped.
  std::vector<std::string> filled_with(const Overrides& more) const;
  bool operator==(const ServerCommand&) const = default;
};

/// Throws InputError for a name without a value, or a value that the command does not name.
ServerCommand server_command(const Config& config);

/// The config with what `serve` would choose for it. Trying another layout then changes nothing else.
Config with_own_server_defaults(const Config& config);

}  // namespace stridewise::load
