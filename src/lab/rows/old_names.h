#pragma once

#include "base/json.h"

namespace stridewise {

/// Flat metrics in lower case, from MaxText of any era, under the keys that Stridewise writes.
Json with_current_names(const Json& metrics);

}  // namespace stridewise
