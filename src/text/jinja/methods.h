// The methods of Python's strings, lists and dicts that change nothing, as in Jinja's immutable sandbox.
#pragma once

#include "text/jinja/value.h"

namespace stridewise::jinja {

/// Bound to `self`. Undefined if it has none of that name.
Value method_of(const Value& self, const std::string& name);

/// `string_view::find`, in time linear in both sizes.
size_t find_text(std::string_view text, std::string_view part, size_t from = 0);

/// The bytes of Python's white space at either end.
size_t python_space_size(std::string_view text, bool at_end);

}  // namespace stridewise::jinja
