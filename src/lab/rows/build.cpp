#include "lab/rows/build.h"

#include "build_stamp.h"

namespace stridewise {

std::string_view build_name() { return STRIDEWISE_BUILD; }

}  // namespace stridewise
