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
  attention_norm,
  query,
  key,
  value,
  query_norm,
  key_norm,
  attention_out,
  post_attention_norm,
  mlp_norm,
  router,
  gate,
  up,
  down,
  post_mlp_norm,
};

struct TensorId {
  Role role{};
  int layer = 0;
  int expert = 0;
  bool bias = false;  ///< the bias that goes with this matrix or norm

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the generated comparison with 0 for a pointer's
  auto operator<=>(const TensorId&) const = default;
};

/// A matrix is [outputs, inputs], a table [entries, width], a norm or bias [1, length].
struct TensorShape {
  int64_t rows = 0;
  int64_t columns = 0;
};

TensorShape shape_of(const Architecture& architecture, const TensorId& id);

/// Every tensor of the model, once each: a tied model has no `output`.
std::vector<TensorId> tensors_of(const Architecture& architecture);

/// The attention and MLP matrices: those that `quantization` applies to.
bool is_projection(const TensorId& id);

bool is_norm(Role role);
constexpr bool is_in_layer(Role role) { return role > Role::output; }
constexpr bool is_qkv(Role role) { return role == Role::query || role == Role::key || role == Role::value; }
constexpr bool is_mlp_matrix(Role role) {
  return role == Role::gate || role == Role::up || role == Role::down;
}

/// "layer 3 query bias", for messages.
std::string tensor_text(const TensorId& id);

int64_t parameter_count(const Architecture& architecture);

}  // namespace stridewise
