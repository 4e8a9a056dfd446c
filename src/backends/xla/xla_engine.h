// The Engine that runs the programs on a client's devices.
#pragma once

#include <memory>

#include "backends/instrumented.h"
#include "backends/xla/executables.h"

namespace stridewise::xla {

/// What engines share. All of it must outlive them.
struct EngineParts {
  Client& client;
  ExecutableCache& executables;
  const DeviceArrays& weights;
};

/// Allocates the caches. The programs are compiled at their first use.
std::unique_ptr<InstrumentedEngine> open_engine(const EngineParts& parts, const ProgramSpec& spec);

}  // namespace stridewise::xla
