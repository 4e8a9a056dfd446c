// The operations of one layer, or with the default layer those outside any. Activations have the engine's
// `dtype` between operations; norms, RoPE, states and sums are computed in f32.
#pragma once

#include "backends/xla/forward.h"

namespace stridewise::xla {

/// A rope at the tokens' positions.
struct Rotation {
  Value cosines;  ///< [tokens, 1, pairs]
  Value sines;
  std::optional<Value> query_factors;  ///< [tokens, 1, 1]
};

struct Equations {
  const Architecture& model;
  const Weights& weights;
  Layer layer;

  const LayerSpec& spec() const { return model.layers[layer.number]; }

  Value linear(const Value& x, Role role) const;

  /// In f32; empty if the model has no such tensor.
  std::optional<Value> vector(Role role, bool bias = false) const;

  /// A norm that the model lacks changes nothing, and one with a bias is a layer norm.
  Value norm(const Value& x, Role role, std::optional<float> epsilon = {}) const;
};

Value activate(Activation activation, const Value& x);

/// Each row of f32 over the root of its mean square.
Value unit_rms(const Value& x, float epsilon);

/// The keys and values of each layer so far, for the later ones that read them.
using EarlierHeads = std::vector<Heads>;

/// The layer's mixer, up to its last projection.
Value mix_tokens(const Equations& equations, const Value& x, const PassInput& input,
                 const std::vector<Rotation>& rotations, EarlierHeads& earlier);

}  // namespace stridewise::xla
