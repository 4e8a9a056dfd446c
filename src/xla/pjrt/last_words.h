// Why a child process that ran a plugin died.
#pragma once

#include <string>
#include <string_view>

#include "base/process.h"

namespace stridewise::xla {

/// What to try after a death that leaves no message.
struct Remedies {
  std::string_view for_crash;
  std::string_view for_memory;
};

/// The line of a fatal message in its standard error, or else the last one.
std::string last_words(const ChildResult& child, const Remedies& remedies);

}  // namespace stridewise::xla
