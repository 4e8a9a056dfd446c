// Telling the user what runs.
#pragma once

#include "base/json.h"
#include "config/config.h"
#include "engine/engine.h"
#include "model/model.h"

namespace stridewise {

/// Says on standard error what runs.
void report_engine(const EngineInfo& info, const Model& model);

/// Gives the engine's notes, and names the keys that the user set and that cannot matter to it.
void report_notes(const EngineInfo& info, const Config& config);

/// Warns of what replaced something asked for; unless `allowed`, that is an error.
void report_fallback(std::string_view fallback, bool allowed);

/// What ran, as the keys that every result carries: `backend`, `device`, `isa`, the kernels and formats.
Json engine_json(const EngineInfo& info);

}  // namespace stridewise
