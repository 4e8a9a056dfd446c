// The values that each type of flag takes.
#pragma once

#include <string>
#include <string_view>

#include "xla/compile_options.h"
#include "xla/options/catalogue.h"

namespace stridewise::xla {

/// In any letter case. `words` are in lower case.
bool is_one_of(std::string_view value, std::initializer_list<std::string_view> words);

/// "bool", "tri-state", "int", "string", "duration" and so on.
std::string_view type_name(FlagType type);

/// "true, false or auto".
std::string_view allowed_flag_values(FlagType type);

/// Whether the parser behind `channel` takes the value.
bool is_valid_value(FlagType type, Channel channel, std::string_view value);

/// A flag as Stridewise writes it: a valid boolean of the catalogue is `true` or `false`, and is never bare.
Flag in_plain_spelling(Flag flag, Channel channel);

/// What XLA makes of one flag given twice.
Flag repeated(const Flag& first, const Flag& second);

/// Whether the value of an enum list changes the list in force instead of replacing it.
bool edits_list(std::string_view value);

/// A valid value as a compile option. Every plugin parses text, except for XLA's own booleans.
OptionValue option_value(FlagType type, const std::string& value);

}  // namespace stridewise::xla
