// Saying what an engine really runs.
#pragma once

#include "backends/cpu/cpu_engine.h"

namespace stridewise::cpu {

/// `lanes` says what attention's vector lanes run along in each cache.
EngineInfo describe_engine(const ModelParts& model, const EngineSettings& settings, std::string_view lanes);

}  // namespace stridewise::cpu
