// The arithmetic of the mixers that keep a state, all in f32.
#pragma once

#include <optional>

#include "xla/stablehlo/builder.h"

namespace stridewise::xla {

/// The states of a prompt, or of all slots in a step, as `state_arrays` lists them.
struct States {
  Values arrays;
  /// A scalar: how many of a prompt's tokens are not padding. Without it, each token is of another slot.
  std::optional<Value> prompt_length;
  size_t next = 0;  ///< the layers take their arrays in turn
};

/// `x` is [tokens, channels] and `weights` [taps, channels]. Takes the next state, [slots, taps - 1,
/// channels].
Value convolve(const Value& x, const Value& weights, States& states);

/// Each is [tokens, value heads, ...].
struct DeltaInput {
  Value queries;
  Value keys;
  Value values;
  Value strengths;   ///< with a last axis of 1
  Value log_decays;  ///< likewise
};

/// Gives the outputs, shaped like the values. Takes the next state, [slots, value heads, key dim, value dim].
Value apply_delta_rule(const DeltaInput& input, States& states);

}  // namespace stridewise::xla
