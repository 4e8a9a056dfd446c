// Keys that size a part which only some models have, such as latent attention. Where random weights have no
// such part, its keys are idle: any value of their type is recorded, and none tells one series of results
// from another.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "config/keys.h"

namespace stridewise {

/// Gives a key's value in one config.
using ValueOf = std::function<std::string(std::string_view)>;

bool is_part_key(std::string_view name);

/// False for any key but a part's.
bool is_idle(std::string_view name, const ValueOf& value_of);

/// The key as one that is only recorded, with no default and no bounds.
inline Key as_ignored(const Key& key) { return {.name = key.name, .type = key.type, .use = KeyUse::ignored}; }

}  // namespace stridewise
