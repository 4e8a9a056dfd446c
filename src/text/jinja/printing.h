// Values as text, the way Python writes them.
#pragma once

#include "text/jinja/value.h"

namespace stridewise::jinja {

/// `str`. An undefined value is empty.
std::string printed(const Value& value);

/// With HTML's special characters replaced, unless it is markup already.
std::string escaped(const Value& text);

/// `json.dumps`. The call's arguments after the value are `ensure_ascii`, `indent`, `separators` and
/// `sort_keys`.
std::string json_text(const Call& call);

/// `format % values`, with `%s`, `%r` and `%d`.
std::string percent_formatted(std::string_view format, const List& values);

/// `format.format(...)`, with fields that are empty, a number or a name.
std::string brace_formatted(std::string_view format, const Call& call);

}  // namespace stridewise::jinja
