// What `tune` prints.
#pragma once

#include <string>

#include "base/json.h"
#include "lab/search/tuning/tuner.h"

namespace stridewise {

/// The document for --json, without its files and time.
Json tuning_json(const Tuning& tuning, const TuneSettings& settings);

/// The same for people, with the files and time.
std::string tuning_text(const Json& document);

}  // namespace stridewise
