// MaxText's sampling strategies, on the device.
#pragma once

#include "engine/settings.h"
#include "xla/stablehlo/builder.h"

namespace stridewise::xla {

/// From f32 [rows, vocabulary] and s32 [rows], a draw for each, to s32 [rows]. A draw picks the token at
/// which the running sum of probabilities passes it, as `Sampler` does on the host.
Value sample_tokens(const SamplingSettings& settings, const Value& logits, const Value& draws);

}  // namespace stridewise::xla
