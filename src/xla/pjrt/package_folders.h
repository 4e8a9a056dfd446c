// Where Python packages lie.
#pragma once

#include <string_view>
#include <vector>

#include "base/files.h"

namespace stridewise::xla {

using Paths = std::vector<fs::path>;

/// The folders that the active Python would import from, the nearest first, and then the one set-up fills.
Paths package_folders();

/// The entries of a folder whose names start with `prefix`, sorted. None if it cannot be read.
Paths entries_starting(const fs::path& folder, std::string_view prefix);

}  // namespace stridewise::xla
