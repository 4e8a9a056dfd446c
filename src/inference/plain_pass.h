// What the parts of the plain model share.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "inference/plain_model.h"

namespace stridewise::plain_model {

using Floats = std::vector<float>;
using Rows = std::map<int, Floats>;  ///< by the token's index

float dot(const float* x, const float* y, size_t size);
float capped(float x, float cap);
float activated(Activation activation, double x);
void take_softmax(Floats& scores);

/// Each run of `size` values over the root of its mean square.
Rows unit_rms(Rows rows, size_t size, float epsilon);

/// Each value of `rows` becomes `combine` of it and its like in `others`, which may have more rows.
template <typename Combine>
Rows combined(Rows rows, const Rows& others, const Combine& combine) {
  for (auto& [token, row] : rows) std::ranges::transform(row, others.at(token), row.begin(), combine);
  return rows;
}

/// One layer, or with the layer 0 also what is outside all layers.
struct Pass {
  const Architecture& model;
  const WeightSource& source;
  const PlainPast& past;
  const std::set<TensorId>& ids;
  bool is_long;
  int layer = 0;

  const LayerSpec& spec() const { return model.layers[layer]; }

  /// Empty if the model has no such tensor.
  Floats tensor(Role role, int part = 0, bool bias = false) const;
  Rows linear(const Rows& rows, Role role, int part = 0) const;
  /// A weight shorter than a row is that of a head, and each head is normed by itself.
  Rows normed(Rows rows, Role role, std::optional<float> epsilon = {}) const;
};

struct KeysAndValues {
  Rows keys;
  Rows values;
};

/// The mixer up to its last projection, for the tokens of `asking`, which are some of those of `all`.
/// `by_layer` gets the layer's keys and values.
Rows mix_tokens(const Pass& pass, const Rows& all, const Rows& asking, std::vector<KeysAndValues>& by_layer);

}  // namespace stridewise::plain_model
