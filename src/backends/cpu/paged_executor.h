// Steps over pieces of sequences on the CPU.
#pragma once

#include "backends/cpu/cpu_engine.h"
#include "engine/executor.h"

namespace stridewise::cpu {

std::unique_ptr<Executor> open_paged_executor(const ModelParts& model, const EngineSettings& settings,
                                              const PoolShape& pool, CacheBasis basis);

}  // namespace stridewise::cpu
