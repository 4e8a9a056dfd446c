#include "model/tensors.h"

#include <fmt/core.h>

#include <array>
#include <string_view>

namespace stridewise {
namespace {

bool has_bias(const Architecture& model, Role role) {
  if (is_qkv(role)) return model.qkv_bias;
  if (role == Role::attention_out) return model.attention_out_bias;
  if (is_mlp_matrix(role)) return model.mlp_bias;
  return model.norm == NormKind::layer && is_norm(role) && role != Role::query_norm && role != Role::key_norm;
}

TensorShape weight_shape(const Architecture& model, Role role) {
  switch (role) {
    case Role::embedding:
    case Role::output: return {model.vocab, model.width};
    case Role::positions: return {model.learned_positions, model.width};
    case Role::query: return {model.query_width(), model.width};
    case Role::key:
    case Role::value: return {model.kv_width(), model.width};
    case Role::query_norm:
    case Role::key_norm: return {1, model.head_dim};
    case Role::attention_out: return {model.width, model.query_width()};
    case Role::router: return {model.experts, model.width};
    case Role::gate:
    case Role::up: return {model.mlp_width, model.width};
    case Role::down: return {model.width, model.mlp_width};
    default: return {1, model.width};
  }
}

}  // namespace

TensorShape shape_of(const Architecture& architecture, const TensorId& id) {
  const TensorShape weight = weight_shape(architecture, id.role);
  return id.bias && !is_norm(id.role) ? TensorShape{1, weight.rows} : weight;
}

std::vector<TensorId> tensors_of(const Architecture& architecture) {
  std::vector<TensorId> ids;
  const auto add = [&](Role role, int layer = 0, int expert = 0) {
    ids.push_back({role, layer, expert, false});
    if (has_bias(architecture, role)) ids.push_back({role, layer, expert, true});
  };
  add(Role::embedding);
  if (architecture.learned_positions > 0) add(Role::positions);
  for (int layer = 0; layer < architecture.layers; ++layer) {
    for (const Role role : {Role::attention_norm, Role::query, Role::key, Role::value}) add(role, layer);
    if (architecture.qk_norm) {
      add(Role::query_norm, layer);
      add(Role::key_norm, layer);
    }
    add(Role::attention_out, layer);
    if (architecture.post_attention_norm) add(Role::post_attention_norm, layer);
    add(Role::mlp_norm, layer);
    if (architecture.experts > 1) add(Role::router, layer);
    for (int expert = 0; expert < architecture.experts; ++expert) {
      if (architecture.gated_mlp) add(Role::gate, layer, expert);
      add(Role::up, layer, expert);
      add(Role::down, layer, expert);
    }
    if (architecture.post_mlp_norm) add(Role::post_mlp_norm, layer);
  }
  add(Role::final_norm);
  if (!architecture.tied_output) add(Role::output);
  return ids;
}

bool is_projection(const TensorId& id) {
  return !id.bias && (is_qkv(id.role) || id.role == Role::attention_out || is_mlp_matrix(id.role));
}

bool is_norm(Role role) {
  return role == Role::final_norm || role == Role::attention_norm || role == Role::query_norm ||
         role == Role::key_norm || role == Role::post_attention_norm || role == Role::mlp_norm ||
         role == Role::post_mlp_norm;
}

std::string tensor_text(const TensorId& id) {
  constexpr std::array<std::string_view, 18> kRoleNames = {
      "embedding", "positions", "final norm", "output",   "attention norm", "query",
      "key",       "value",     "query norm", "key norm", "attention out",  "post-attention norm",
      "MLP norm",  "router",    "gate",       "up",       "down",           "post-MLP norm"};
  std::string text;
  if (is_in_layer(id.role)) text += fmt::format("layer {} ", id.layer);
  if (id.expert > 0) text += fmt::format("expert {} ", id.expert);
  text += kRoleNames[static_cast<size_t>(id.role)];
  return id.bias ? text + " bias" : text;
}

int64_t parameter_count(const Architecture& architecture) {
  int64_t count = 0;
  for (const TensorId& id : tensors_of(architecture)) {
    const TensorShape shape = shape_of(architecture, id);
    count += shape.rows * shape.columns;
  }
  return count;
}

}  // namespace stridewise
