// The back end that runs StableHLO on a PJRT plugin's devices.
#pragma once

#include <memory>

#include "backends/backend.h"
#include "xla/pjrt/client.h"

namespace stridewise::xla {

std::unique_ptr<Backend> make_backend(std::shared_ptr<Client> client);

}  // namespace stridewise::xla
