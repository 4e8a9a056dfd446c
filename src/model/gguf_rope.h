// RoPE as a GGUF file states it: partly in keys, and partly in tensors of divisors.
#pragma once

#include "model/gguf_fields.h"
#include "model/stored_tensors.h"

namespace stridewise {

/// Gives each attention layer its rope. Needs the layers' sizes and windows, and the trained context.
void set_gguf_ropes(GgufFields& fields, const StoredTensors& tensors, Architecture& model);

}  // namespace stridewise
