// Attention through cuDNN's fused call, made on each device's own slots and heads. Letters are softmax.h's.
#pragma once

#include "backends/xla/softmax.h"

namespace stridewise::xla {

/// [b, t, k, g, d] to the same. Without a `window` that is known now, the source's mask goes in as a bias.
Value attend_prompt_fused(const ProgramSpec& spec, const Value& query, const KeySource& source,
                          std::optional<int> window);

/// Reads a cache where it lies, in `order`. cuDNN's own masks cannot describe a ring, so the mask is a bias.
PartialSoftmax attend_cache_fused(const ProgramSpec& spec, const Value& query, const KeySource& source,
                                  const AxisOrder& order);

}  // namespace stridewise::xla
