// Checking a typed value against its key. A value is held in one spelling, so equal values compare equal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/keys.h"

namespace stridewise {

/// The spelling of a number or flag that an ignored key leaves unset.
inline constexpr std::string_view kNone = "None";

/// `TRUE` gives `True`, `1_000` gives `1000`, `0213` gives `0,2,1,3`. Throws if the key does not allow it.
std::string canonical_value(const Key& key, std::string_view typed);

/// The items of `a, b` or `[a, b]`; empty ones are dropped.
std::vector<std::string> list_items(std::string_view text);

/// "true or false", "integer from 1", "one of dkv, heads_and_dkv".
std::string allowed_values_text(const Key& key);

}  // namespace stridewise
