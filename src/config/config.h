// A resolved configuration: a typed value for every key, and where each came from.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace stridewise {

enum class Origin { builtin, derived, file, preset, environment, argument };

/// Keys and values as typed on a command line.
using Overrides = std::vector<std::pair<std::string, std::string>>;

/// `sweep.KEY=a:b:c`, with `all` expanded and each value checked.
struct SweepAxis {
  std::string key;
  std::vector<std::string> values;
};

class Config {
 public:
  bool flag(std::string_view key) const;
  int64_t integer(std::string_view key) const;
  double number(std::string_view key) const;
  /// Any key's value, spelled as Python prints it: `True`, `24.0`, `0,2,1,3`.
  std::string text(std::string_view key) const;
  /// A list, or the trimmed items of a comma-separated value.
  std::vector<std::string> list(std::string_view key) const;

  Origin origin(std::string_view key) const;
  /// Whether the value came from an argument or an `M_` variable: a demand, where a file's is a preference.
  bool demanded(std::string_view key) const;
  const std::vector<SweepAxis>& sweep_axes() const;

  /// The config that results from adding these arguments to the command line.
  Config with(const Overrides& overrides) const;

  /// Every key and value, secrets left out.
  Json to_json() const;
  /// The same as a YAML file that loads again.
  std::string to_yaml() const;
};

using Environment = std::map<std::string, std::string>;
Environment process_environment();

/// Loads `[CONFIG.yml] [key=value ...]`.
Config load_config(std::span<const std::string> arguments, const Environment& environment = {});

}  // namespace stridewise
