// SHA-256 digests, in lower-case hex.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace stridewise {

std::string sha256_text(std::string_view bytes);

/// Reads it piece by piece.
std::string sha256_of_file(const fs::path& path);

}  // namespace stridewise
