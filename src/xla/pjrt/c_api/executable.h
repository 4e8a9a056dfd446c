#pragma once

#include "xla/pjrt/c_api/devices.h"
#include "xla/pjrt/client.h"

namespace stridewise::xla {

/// One that can be inspected but not run.
std::unique_ptr<Executable> target_executable(const PJRT_Api& api, Owned<PJRT_Executable> executable);

std::unique_ptr<Executable> loaded_executable(std::shared_ptr<const Devices> devices,
                                              Owned<PJRT_LoadedExecutable> executable);

}  // namespace stridewise::xla
