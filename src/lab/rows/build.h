#pragma once

#include <string_view>

namespace stridewise {

/// The version and the commit that this program was built from: `0.1.0+3f2a9c1d4e5b`.
std::string_view build_name();

}  // namespace stridewise
