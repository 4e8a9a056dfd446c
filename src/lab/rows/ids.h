// Names for rows and runs.
#pragma once

#include <string>

namespace stridewise {

/// Version 4.
std::string random_uuid();

}  // namespace stridewise
