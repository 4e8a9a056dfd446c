// GPUs as targets: those known by name, and XLA's target files.
#pragma once

#include <optional>
#include <string_view>

#include "base/files.h"
#include "xla/target.h"

namespace stridewise::xla {

/// One device of this kind; empty for an unknown name, which must be in lower case.
std::optional<Target> gpu_named(std::string_view name);

/// One device as a GpuTargetConfigProto in text form describes it. Throws InputError for any other file.
Target gpu_from_file(const fs::path& path);

}  // namespace stridewise::xla
