// An estimate for this machine, for people and as JSON.
#pragma once

#include <string>

#include "base/json.h"
#include "inference/estimate.h"

namespace stridewise {

std::string sizes_text(const Estimate& sizes, const Session& session, const EngineSettings& settings);
Json sizes_json(const Estimate& sizes, const Session& session, const EngineSettings& settings);

}  // namespace stridewise
