// The table of keys, written out for people.
#pragma once

#include <string>

#include "config/keys.h"

namespace stridewise {

/// The documented keys with their defaults, for `--help`.
std::string keys_help();
std::string key_group_help(const KeyGroup& group);

}  // namespace stridewise
