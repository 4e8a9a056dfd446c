// Names for rows and runs.
#pragma once

#include <string>
#include <string_view>

namespace stridewise {

/// In lower-case hex.
std::string sha256_text(std::string_view bytes);

/// Version 4.
std::string random_uuid();

}  // namespace stridewise
