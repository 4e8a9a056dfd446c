#include "model/tensors.h"

#include <fmt/format.h>

#include <array>
#include <string_view>

#include "base/numbers.h"

namespace stridewise {
namespace {

enum class TensorKind { table, projection, small_matrix, norm, vector };

struct RoleFacts {
  std::string_view text;
  TensorKind kind;
};

/// In the order of Role.
constexpr std::array<RoleFacts, kRoles> kRoleFacts = {{
    {"embedding", TensorKind::table},
    {"positions", TensorKind::table},
    {"final norm", TensorKind::norm},
    {"output", TensorKind::table},
    {"side embedding", TensorKind::table},
    {"side projection", TensorKind::small_matrix},
    {"side norm", TensorKind::norm},
    {"attention norm", TensorKind::norm},
    {"query", TensorKind::projection},
    {"key", TensorKind::projection},
    {"value", TensorKind::projection},
    {"query norm", TensorKind::norm},
    {"key norm", TensorKind::norm},
    {"attention gate", TensorKind::projection},
    {"sinks", TensorKind::vector},
    {"attention out", TensorKind::projection},
    {"post-attention norm", TensorKind::norm},
    {"query down", TensorKind::projection},
    {"query latent norm", TensorKind::norm},
    {"rotary query", TensorKind::projection},
    {"latent", TensorKind::projection},
    {"latent norm", TensorKind::norm},
    {"key up", TensorKind::projection},
    {"value up", TensorKind::projection},
    {"mixer input", TensorKind::projection},
    {"convolution", TensorKind::vector},
    {"mixer gate", TensorKind::projection},
    {"delta strength", TensorKind::small_matrix},
    {"delta decay", TensorKind::small_matrix},
    {"decay offset", TensorKind::vector},
    {"decay rate", TensorKind::vector},
    {"delta norm", TensorKind::norm},
    {"MLP norm", TensorKind::norm},
    {"gate", TensorKind::projection},
    {"up", TensorKind::projection},
    {"down", TensorKind::projection},
    {"dense gate", TensorKind::small_matrix},
    {"post-dense norm", TensorKind::norm},
    {"router norm", TensorKind::norm},
    {"router", TensorKind::small_matrix},
    {"choice bias", TensorKind::vector},
    {"expert scales", TensorKind::vector},
    {"expert norm", TensorKind::norm},
    {"expert gate", TensorKind::projection},
    {"expert up", TensorKind::projection},
    {"expert down", TensorKind::projection},
    {"post-expert norm", TensorKind::norm},
    {"post-MLP norm", TensorKind::norm},
    {"side gate", TensorKind::projection},
    {"side out", TensorKind::projection},
    {"post-side norm", TensorKind::norm},
    {"scale", TensorKind::vector},
}};

TensorKind kind_of(Role role) { return kRoleFacts[static_cast<size_t>(role)].kind; }

bool has_bias(const Architecture& model, const LayerSpec& layer, Role role) {
  if (is_qkv(role) || role == Role::attention_gate) return layer.attention.qkv_bias;
  if (role == Role::attention_out) return layer.attention.out_bias || layer.convolution_bias;
  if (role == Role::mixer_in || role == Role::convolution) return layer.convolution_bias;
  if (role == Role::gate || role == Role::up || role == Role::down || is_expert_matrix(role))
    return layer.mlp_bias;
  if (role == Role::router) return layer.experts.router_bias;
  return model.norm == NormKind::layer && is_norm(role) && role != Role::query_norm && role != Role::key_norm;
}

int64_t mixer_output_width(const Architecture& model, const LayerSpec& layer) {
  switch (layer.mixer) {
    case Mixer::attention: return layer.attention.query_width();
    case Mixer::latent_attention: return int64_t{layer.attention.query_heads} * layer.latent.value_dim;
    case Mixer::delta_rule: return layer.delta.value_width();
    case Mixer::short_convolution: break;
  }
  return model.width;
}

TensorShape weight_shape(const Architecture& model, const LayerSpec& layer, Role role) {
  const AttentionSpec& attention = layer.attention;
  const LatentSpec& latent = layer.latent;
  const bool is_latent = layer.mixer == Mixer::latent_attention;
  const int64_t heads = attention.query_heads;
  const int64_t width = model.width;
  const int64_t query_input = latent.query_rank > 0 ? latent.query_rank : width;
  const int64_t side_widths = int64_t{model.side_width} * model.depth();
  const bool norms_all = attention.qk_norm == HeadNorm::all_heads;
  switch (role) {
    case Role::embedding:
    case Role::output: return {model.vocab, width};
    case Role::positions: return {model.learned_positions, width};
    case Role::side_embedding: return {model.vocab, side_widths};
    case Role::side_projection: return {side_widths, width};
    case Role::side_norm: return {1, model.side_width};
    case Role::query: return {heads * (is_latent ? latent.plain_dim : attention.head_dim), query_input};
    case Role::attention_gate: return {attention.query_width(), width};
    case Role::key: return {is_latent ? latent.rotary_dim : attention.kv_width(), width};
    case Role::value: return {attention.kv_width(), width};
    case Role::query_norm: return {1, norms_all ? attention.query_width() : attention.head_dim};
    case Role::key_norm: return {1, norms_all ? attention.kv_width() : attention.head_dim};
    case Role::sinks: return {1, heads};
    case Role::attention_out: return {width, mixer_output_width(model, layer)};
    case Role::query_down: return {latent.query_rank, width};
    case Role::query_latent_norm: return {1, latent.query_rank};
    case Role::rotary_query: return {heads * latent.rotary_dim, query_input};
    case Role::latent: return {latent.rank, width};
    case Role::latent_norm: return {1, latent.rank};
    case Role::key_up: return {latent.rank, latent.plain_dim};
    case Role::value_up: return {latent.value_dim, latent.rank};
    // A short convolution's input has three parts: a factor before it, a factor after it, and the values.
    case Role::mixer_in: return {layer.mixer == Mixer::delta_rule ? model.channels(layer) : 3 * width, width};
    case Role::convolution: return {layer.taps, model.channels(layer)};
    case Role::mixer_gate: return {layer.delta.value_width(), width};
    case Role::delta_strength:
    case Role::delta_decay: return {layer.delta.value_heads, width};
    case Role::decay_offset:
    case Role::decay_rate: return {1, layer.delta.value_heads};
    case Role::delta_norm: return {1, layer.delta.value_dim};
    case Role::gate:
    case Role::up: return {layer.mlp_width, width};
    case Role::down: return {width, layer.mlp_width};
    case Role::router: return {layer.experts.count, width};
    case Role::choice_bias:
    case Role::expert_scales: return {1, layer.experts.count};
    case Role::expert_gate:
    case Role::expert_up: return {layer.experts.width, width};
    case Role::expert_down: return {width, layer.experts.width};
    case Role::side_gate: return {model.side_width, width};
    case Role::side_out: return {width, model.side_width};
    case Role::layer_scale: return {1, 1};
    default: return {1, width};
  }
}

bool layer_has(const Architecture& model, const LayerSpec& layer, Role role) {
  const AttentionSpec& attention = layer.attention;
  const bool has_experts = layer.experts.count > 0;
  switch (role) {
    case Role::attention_norm:
    case Role::mlp_norm: return layer.pre_norms;
    case Role::query: return !layer.is_recurrent();
    case Role::key: return layer.owns_cache();
    case Role::value: return layer.cache_planes() == 2 && !attention.values_from_keys;
    case Role::query_norm: return attention.qk_norm != HeadNorm::none;
    case Role::key_norm: return attention.qk_norm != HeadNorm::none && layer.owns_cache();
    case Role::attention_gate: return attention.output_gate;
    case Role::sinks: return attention.sinks;
    case Role::attention_out: return true;
    case Role::post_attention_norm: return layer.post_mixer_norm;
    case Role::query_down:
    case Role::query_latent_norm: return layer.latent.query_rank > 0;
    case Role::rotary_query:
    case Role::latent:
    case Role::latent_norm:
    case Role::key_up:
    case Role::value_up: return layer.mixer == Mixer::latent_attention;
    case Role::mixer_in:
    case Role::convolution: return layer.is_recurrent();
    case Role::mixer_gate:
    case Role::delta_strength:
    case Role::delta_decay:
    case Role::decay_offset:
    case Role::decay_rate:
    case Role::delta_norm: return layer.mixer == Mixer::delta_rule;
    case Role::gate: return layer.mlp_width > 0 && model.gated_mlp;
    case Role::up:
    case Role::down: return layer.mlp_width > 0;
    case Role::dense_gate: return layer.experts.gates_dense && layer.mlp_width > 0;
    case Role::choice_bias: return layer.experts.choice_bias;
    case Role::post_dense_norm:
    case Role::router_norm:
    case Role::expert_scales:
    case Role::expert_norm:
    case Role::post_expert_norm: return layer.experts.own_norms;
    case Role::expert_gate: return has_experts && model.gated_mlp;
    case Role::router:
    case Role::expert_up:
    case Role::expert_down: return has_experts;
    case Role::post_mlp_norm: return layer.post_mlp_norm;
    case Role::layer_scale: return layer.output_scale;
    default: return model.side_width > 0;
  }
}

}  // namespace

TensorShape shape_of(const Architecture& architecture, const TensorId& id) {
  const TensorShape weight = weight_shape(architecture, architecture.layers[id.layer], id.role);
  return !id.bias ? weight : TensorShape{1, is_vector({id.role}) ? weight.columns : weight.rows};
}

int parts_of(const Architecture& architecture, const TensorId& id) {
  const LayerSpec& layer = architecture.layers[id.layer];
  if (id.role == Role::key_up || id.role == Role::value_up) return layer.attention.query_heads;
  return is_expert_matrix(id.role) ? layer.experts.count : 0;
}

std::vector<TensorId> tensors_of(const Architecture& architecture) {
  std::vector<TensorId> ids;
  const auto add = [&](Role role, int layer = 0) {
    for (int part = 0; part < std::max(parts_of(architecture, {role, layer}), 1); ++part) {
      ids.push_back({role, layer, part, false});
      if (has_bias(architecture, architecture.layers[layer], role)) ids.push_back({role, layer, part, true});
    }
  };
  add(Role::embedding);
  if (architecture.learned_positions > 0) add(Role::positions);
  for (const Role role : {Role::side_embedding, Role::side_projection, Role::side_norm}) {
    if (architecture.side_width > 0) add(role);
  }
  for (int layer = 0; layer < architecture.depth(); ++layer) {
    for (int index = static_cast<int>(Role::attention_norm); index < kRoles; ++index) {
      const auto role = static_cast<Role>(index);
      if (layer_has(architecture, architecture.layers[layer], role)) add(role, layer);
    }
  }
  add(Role::final_norm);
  if (!architecture.tied_output) add(Role::output);
  return ids;
}

bool is_projection(const TensorId& id) { return !id.bias && kind_of(id.role) == TensorKind::projection; }

bool is_norm(Role role) { return kind_of(role) == TensorKind::norm; }

bool is_vector(const TensorId& id) { return id.bias || kind_of(id.role) >= TensorKind::norm; }

std::string tensor_text(const TensorId& id) {
  std::string text = is_in_layer(id.role) ? fmt::format("layer {} ", id.layer) : "";
  text += kRoleFacts[static_cast<size_t>(id.role)].text;
  if (id.part > 0) text += fmt::format(" {}", id.part);
  return id.bias ? text + " bias" : text;
}

int64_t parameter_count(const Architecture& architecture) {
  int64_t count = 0;
  for (const TensorId& id : tensors_of(architecture)) {
    const TensorShape shape = shape_of(architecture, id);
    if (id.role != Role::choice_bias && id.role != Role::layer_scale)
      count = saturating_product({count + shape.rows * shape.columns});
  }
  return count;
}

}  // namespace stridewise
