// Putting a model's weights on the devices.
#pragma once

#include "backends/xla/programs.h"
#include "model/weight_source.h"

namespace stridewise::xla {

/// The programs' first arguments. The host holds one array at a time, converted on `threads` threads.
DeviceArrays upload_weights(Client& client, const ProgramSpec& spec, const WeightSource& source, int threads);

}  // namespace stridewise::xla
