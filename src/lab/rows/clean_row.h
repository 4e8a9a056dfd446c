// Bringing a row from any writer into one form.
#pragma once

#include <optional>
#include <string_view>

#include "base/json.h"

namespace stridewise {

/// JSON as Python writes it: `NaN` and the infinities become null. Discarded if the text is not JSON.
Json parse_python_json(std::string_view text, std::string_view source);

/// A row, or bench's result object, as a row with finite numbers under today's lower-case keys, strings for
/// dimensions, and no secrets. Nothing if it is neither.
std::optional<Json> clean_row(const Json& document);

}  // namespace stridewise
