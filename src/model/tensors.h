// The tensors that an Architecture calls for, named by role and not by any file's spelling.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "model/architecture.h"

namespace stridewise {

enum class Role {
  embedding,
  positions,
  final_norm,
  output,
  side_embedding,  ///< these three make every layer's side input: a table's row plus a normed projection
  side_projection,
  side_norm,

  attention_norm,  ///< before any mixer
  query,
  key,
  value,
  query_norm,
  key_norm,
  attention_gate,
  sinks,
  attention_out,  ///< after any mixer
  post_attention_norm,

  query_down,  ///< latent attention's `query` and `key` are the parts without and with RoPE
  query_latent_norm,
  rotary_query,
  latent,
  latent_norm,
  key_up,  ///< these two have a part for each head
  value_up,

  mixer_in,  ///< the input of a recurrent mixer's convolution
  convolution,
  mixer_gate,
  delta_strength,
  delta_decay,  ///< a head's decay is exp(rate * softplus(this + offset))
  decay_offset,
  decay_rate,
  delta_norm,

  mlp_norm,
  gate,
  up,
  down,
  dense_gate,
  post_dense_norm,
  router_norm,  ///< also divides by the root of the width
  router,
  choice_bias,
  expert_scales,
  expert_norm,
  expert_gate,  ///< these three have a part for each expert
  expert_up,
  expert_down,
  post_expert_norm,
  post_mlp_norm,

  side_gate,
  side_out,
  post_side_norm,
  layer_scale,
};

inline constexpr int kRoles = static_cast<int>(Role::layer_scale) + 1;

struct TensorId {
  Role role{};
  int layer = 0;
  int part = 0;       ///< an expert or a head
  bool bias = false;  ///< the bias that goes with this matrix or norm

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the generated comparison with 0 for a pointer's
  auto operator<=>(const TensorId&) const = default;
};

/// A matrix is [outputs, inputs], a table [entries, width], a convolution [taps, channels], and a norm, a
/// bias or another vector [1, length].
struct TensorShape {
  int64_t rows = 0;
  int64_t columns = 0;
};

TensorShape shape_of(const Architecture& architecture, const TensorId& id);

/// Every tensor of the model, once each: a tied model has no `output`.
std::vector<TensorId> tensors_of(const Architecture& architecture);

/// How many parts a role has in its layer; 0 for a role that is never in parts.
int parts_of(const Architecture& architecture, const TensorId& id);

/// The large matrices of the layers: those that `quantization` applies to.
bool is_projection(const TensorId& id);

/// Those with a row for each token.
constexpr bool is_token_table(Role role) {
  return role == Role::embedding || role == Role::output || role == Role::side_embedding;
}

/// A tensor of which a token reads one row.
inline bool is_only_looked_up(const Architecture& architecture, Role role) {
  return role == Role::positions || role == Role::side_embedding ||
         (role == Role::embedding && !architecture.tied_output);
}

bool is_norm(Role role);

/// Whatever is applied element by element, and so is neither a matrix nor a table.
bool is_vector(const TensorId& id);

constexpr bool is_in_layer(Role role) { return role >= Role::attention_norm; }
constexpr bool is_qkv(Role role) { return role == Role::query || role == Role::key || role == Role::value; }
constexpr bool is_expert_matrix(Role role) { return role >= Role::expert_gate && role <= Role::expert_down; }

/// False for the experts beyond the number that one token takes.
inline bool counts_for_one_token(const Architecture& architecture, const TensorId& id) {
  return !is_only_looked_up(architecture, id.role) &&
         (!is_expert_matrix(id.role) || id.part < architecture.layers[id.layer].experts.chosen);
}

/// "layer 3 query bias", for messages.
std::string tensor_text(const TensorId& id);

/// As transformers counts them: without the routers' choice biases and the layers' scales, which are not
/// trained.
int64_t parameter_count(const Architecture& architecture);

}  // namespace stridewise
