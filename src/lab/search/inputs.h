// What shapes a sweep's figures and is not in its config. Rows are ranked together only if it stayed the
// same.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "config/config.h"

namespace stridewise {

/// The machine, the compiler's variables and a stamp of each local file, under names fit for a message.
Json sweep_inputs(const Config& config);

/// The names of those that differ from an earlier result, given as text. Empty if none does, or none was
/// kept.
std::string changed_inputs(std::string_view earlier, const Json& now);

}  // namespace stridewise
