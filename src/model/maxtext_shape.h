// MaxText's shape keys, which describe a model with random weights.
#pragma once

#include "config/config.h"
#include "model/architecture.h"

namespace stridewise {

/// The scales that MaxText folds into a converted checkpoint are applied at run time here.
Architecture maxtext_architecture(const Config& config);

/// Sets the activation and the gate from `mlp_activations`.
void set_maxtext_mlp(const Config& config, Architecture& model);

}  // namespace stridewise
