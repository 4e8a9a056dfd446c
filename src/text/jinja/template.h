// The part of Jinja that chat templates use, set up as transformers sets it up.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"

namespace stridewise::jinja {

/// Takes an object of variables. Any number of threads may call it at once.
using Template = std::function<std::string(const Json& variables)>;

/// Both this and the template throw InputError, with the line where they know it.
Template parse_template(std::string_view source);

}  // namespace stridewise::jinja
