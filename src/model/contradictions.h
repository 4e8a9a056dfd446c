// Holding MaxText's shape keys against a model's own files.
#pragma once

#include <string_view>

#include "config/config.h"
#include "model/architecture.h"

namespace stridewise {

/// Throws if a demanded shape key or `model_name` contradicts the model's files. A YAML file's are ignored.
void reject_contradictions(const Config& config, const Architecture& architecture, std::string_view name);

}  // namespace stridewise
