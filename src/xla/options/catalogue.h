// The compiler flags that Stridewise knows. A plugin knows many more, and is the judge where one is
// installed.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "xla/options/flag_words.h"
#include "xla/target.h"

namespace stridewise::xla {

enum class FlagType {
  boolean,
  tristate,      ///< true, false or auto, but never 1 or 0
  auto_boolean,  ///< a boolean, or `auto`
  int32,
  int64,
  auto_integer,
  real,
  duration,
  text,
  list,       ///< separated by commas; repeats of the flag add up
  enum_list,  ///< a plain list replaces, `+X` and `-X` edit
};

enum class FlagState {
  live,
  start_up,  ///< live, but no option of a single compilation
  inert,     ///< accepted, and does nothing
  removed,   ///< ends the process
};

struct FlagSpec {
  std::string_view name;
  FlagType type{};
  std::string_view purpose;
  FlagState state = FlagState::live;
  std::string_view history;      ///< what changed, and in which jaxlib or libtpu
  std::string_view replacement;  ///< the flag to use instead
};

std::span<const FlagSpec> libtpu_catalogue();
std::span<const FlagSpec> xla_catalogue();
std::span<const FlagSpec> catalogue(Channel channel);

/// Null for a name that the catalogue lacks.
const FlagSpec* find_flag(std::string_view name);

/// The channel that reads a flag: from the catalogue, or else from how the name starts.
std::optional<Channel> likely_channel(std::string_view name);

/// Whether the flag changes anything on this platform.
bool acts_on(Platform platform, std::string_view name, Channel channel);

std::string nearest_flag(std::string_view name);

/// The flag that an unknown name misspells, if it is too near one to be a flag of its own.
std::optional<std::string> misspelt_flag(std::string_view name);

}  // namespace stridewise::xla
