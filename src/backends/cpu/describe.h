// Saying what an engine really runs.
#pragma once

#include "backends/cpu/cache_walk.h"
#include "backends/cpu/cpu_engine.h"

namespace stridewise::cpu {

EngineInfo describe_engine(const ModelParts& model, const EngineSettings& settings,
                           const std::array<KvCache, 2>& caches, const std::array<CacheWalk, 2>& walks);

}  // namespace stridewise::cpu
