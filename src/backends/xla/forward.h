// The forward pass of any Architecture, for a prompt's tokens or for one token of each slot.
#pragma once

#include <functional>

#include "backends/xla/attention.h"
#include "backends/xla/recurrence.h"
#include "backends/xla/weights.h"

namespace stridewise::xla {

struct PassInput {
  Value tokens;          ///< s32 [tokens]
  Value positions;       ///< likewise
  Value prompt_lengths;  ///< s32 [tokens or 1], of each token's sequence
  Sharding by_token;
  /// Gives [tokens, query heads * dim], and updates `written`.
  std::function<Value(const Layer&, const Heads&)> attend;
  Values& written;  ///< the arrays that a loop over the layers has to carry
  States& states;
};

/// The residual stream after the last layer, [tokens, width].
Value run_layers(const ProgramSpec& spec, const Weights& weights, const PassInput& input);

/// f32 [tokens, vocabulary], from rows of the residual stream.
Value output_logits(const ProgramSpec& spec, const Weights& weights, const Value& x);

}  // namespace stridewise::xla
