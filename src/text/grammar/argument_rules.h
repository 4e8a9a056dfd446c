// A grammar for a call's arguments in the notations that write them key by key.
#pragma once

#include "text/grammar/grammar.h"

namespace stridewise {

/// Throws InputError for parameters that the notation cannot be held to.
GrammarRules rules_of_arguments(const ToolFormat& format, const Json& parameters);

}  // namespace stridewise
