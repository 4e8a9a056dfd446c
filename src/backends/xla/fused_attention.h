// Attention through cuDNN's fused call, made on each device's own slots and heads. Letters are softmax.h's.
#pragma once

#include "backends/xla/softmax.h"

namespace stridewise::xla {

/// [b, t, k, g, d] to the same. The mask is cuDNN's own, causal and with the layer's window.
Value attend_prompt_fused(const ProgramSpec& spec, const Value& query, const KeySource& source);

/// Reads a cache where it lies, in `order`. cuDNN's own masks cannot describe a ring, so the mask is a bias.
PartialSoftmax attend_cache_fused(const ProgramSpec& spec, const Value& query, const KeySource& source,
                                  const AxisOrder& order);

}  // namespace stridewise::xla
