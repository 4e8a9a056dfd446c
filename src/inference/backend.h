// Whether this build can run where and how a config asks.
#pragma once

#include "config/config.h"
#include "engine/engine.h"
#include "model/model.h"

namespace stridewise {

/// Refuses by name what needs an accelerator or several devices. `hardware` from a file gets a note.
void check_backend(const Config& config);

/// Says on standard error what runs.
void report_engine(const EngineInfo& info, const Model& model);

/// Names the keys that the user set and that cannot matter to this engine.
void report_keys_without_effect(const EngineInfo& info, const Config& config);

/// Warns of each fallback; with `allow_fallback=false` the first is an error.
void report_fallbacks(const EngineInfo& info, const Config& config);

}  // namespace stridewise
