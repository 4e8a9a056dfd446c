// MaxText's shape keys, which describe a model with random weights and must agree with any other.
#pragma once

#include <string_view>

#include "config/config.h"
#include "model/architecture.h"

namespace stridewise {

/// The scales that MaxText folds into a converted checkpoint are applied at run time here.
Architecture maxtext_architecture(const Config& config);

/// Throws if a demanded shape key or `model_name` contradicts the model's files. A YAML file's are ignored.
void reject_contradictions(const Config& config, const Architecture& architecture, std::string_view name);

}  // namespace stridewise
