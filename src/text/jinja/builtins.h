// Jinja's filters, tests and functions, with those that transformers adds.
#pragma once

#include "text/jinja/value.h"

namespace stridewise::jinja {

/// The call's first argument is the value before the `|`. An unknown name is an InputError.
Value apply_filter(const std::string& name, const Call& call);

/// Likewise for the value before `is`.
bool apply_test(const std::string& name, const Call& call);

/// Undefined for an unknown name.
Value global_function(const std::string& name);

}  // namespace stridewise::jinja
