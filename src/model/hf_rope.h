// RoPE as a config.json states it: in `rope_theta` and `rope_scaling`, or in transformers 5's
// `rope_parameters`, which may hold an object for each kind of layer.
#pragma once

#include "model/hf_fields.h"

namespace stridewise {

/// Gives each attention layer its rope. Needs the layers' sizes and windows, and the trained context.
void set_hf_ropes(const HfFields& fields, const Family& family, Architecture& model);

}  // namespace stridewise
