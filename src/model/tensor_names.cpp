#include "model/tensor_names.h"

#include <fmt/core.h>

#include <array>
#include <utility>

namespace stridewise {
namespace {

struct RoleNames {
  std::string_view transformers;
  std::string_view gpt2;
  std::string_view gguf;
};

/// In the order of Role.
constexpr std::array<RoleNames, 18> kStoredNames = {{
    {"embed_tokens", "wte", "token_embd"},
    {"", "wpe", "position_embd"},
    {"norm", "ln_f", "output_norm"},
    {"lm_head", "lm_head", "output"},
    {"input_layernorm", "ln_1", "attn_norm"},
    {"self_attn.q_proj", "attn.c_attn", "attn_q"},
    {"self_attn.k_proj", "attn.c_attn", "attn_k"},
    {"self_attn.v_proj", "attn.c_attn", "attn_v"},
    {"self_attn.q_norm", "", "attn_q_norm"},
    {"self_attn.k_norm", "", "attn_k_norm"},
    {"self_attn.o_proj", "attn.c_proj", "attn_output"},
    {"post_attention_layernorm", "", "post_attention_norm"},
    {"pre_feedforward_layernorm", "ln_2", "ffn_norm"},
    {"", "", "ffn_gate_inp"},
    {"mlp.gate_proj", "", "ffn_gate"},
    {"mlp.up_proj", "mlp.c_fc", "ffn_up"},
    {"mlp.down_proj", "mlp.c_proj", "ffn_down"},
    {"post_feedforward_layernorm", "", "post_ffw_norm"},
}};

const RoleNames& names_of(Role role) { return kStoredNames[static_cast<size_t>(role)]; }
std::string_view name_ending(const TensorId& id) { return id.bias ? ".bias" : ".weight"; }

bool has_name_starting(const StoredTensors& stored, std::string_view prefix) {
  const auto next = stored.lower_bound(prefix);
  return next != stored.end() && next->first.starts_with(prefix);
}

/// The place of a tensor that is stored by itself.
TensorPlace own_place(const Architecture& model, const TensorId& id, std::string name) {
  const TensorShape shape = shape_of(model, id);
  if (id.bias || is_norm(id.role)) return {std::move(name), {shape.columns}};
  return {std::move(name), {shape.rows, shape.columns}};
}

void fuse_qkv(const Architecture& model, Role role, TensorPlace& place) {
  place.shape.front() = model.query_width() + 2 * model.kv_width();
  if (role != Role::query)
    place.first_output = model.query_width() + (role == Role::value ? model.kv_width() : 0);
}

void stack_experts(const Architecture& model, int expert, TensorPlace& place) {
  place.first_output += expert * place.shape.front();
  place.shape.insert(place.shape.begin(), model.experts);
}

TensorPlace gpt2_place(const Architecture& model, const TensorId& id, const StoredTensors& stored) {
  std::string name =
      id.role != Role::output && has_name_starting(stored, "transformer.") ? "transformer." : "";
  if (is_in_layer(id.role)) name += fmt::format("h.{}.", id.layer);
  TensorPlace place =
      own_place(model, id, fmt::format("{}{}{}", name, names_of(id.role).gpt2, name_ending(id)));
  if (is_qkv(id.role)) fuse_qkv(model, id.role, place);
  place.transposed = is_projection(id);
  if (place.transposed) std::swap(place.shape.front(), place.shape.back());
  return place;
}

/// transformers 4 has a tensor for each matrix of each expert; 5 can also stack them, gate and up together.
TensorPlace mixture_place(const Architecture& model, const TensorId& id, const std::string& layer,
                          const StoredTensors& stored) {
  const std::string block =
      layer + (has_name_starting(stored, layer + "mlp.") ? "mlp." : "block_sparse_moe.");
  if (id.role == Role::router) return own_place(model, id, block + "gate.weight");
  if (!stored.contains(block + "experts.gate_up_proj")) {
    const int number = id.role == Role::gate ? 1 : id.role == Role::down ? 2 : 3;
    return own_place(model, id, fmt::format("{}experts.{}.w{}.weight", block, id.expert, number));
  }
  TensorPlace place =
      own_place(model, id, block + (id.role == Role::down ? "experts.down_proj" : "experts.gate_up_proj"));
  if (id.role != Role::down) place.shape.front() *= 2;
  if (id.role == Role::up) place.first_output = model.mlp_width;
  stack_experts(model, id.expert, place);
  return place;
}

TensorPlace transformers_place(const Architecture& model, const TensorId& id, const StoredTensors& stored) {
  std::string name = id.role == Role::output || has_name_starting(stored, "layers.") ? "" : "model.";
  if (is_in_layer(id.role)) name += fmt::format("layers.{}.", id.layer);
  if (id.role == Role::router || (model.experts > 1 && is_mlp_matrix(id.role))) {
    return mixture_place(model, id, name, stored);
  }
  // Without a norm on attention's output, it is the MLP's norm that is called "post attention".
  const Role named =
      id.role == Role::mlp_norm && !model.post_attention_norm ? Role::post_attention_norm : id.role;
  TensorPlace place =
      own_place(model, id, fmt::format("{}{}{}", name, names_of(named).transformers, name_ending(id)));
  place.less_one = is_norm(id.role) && model.family.starts_with("gemma");
  return place;
}

TensorPlace gguf_place(const Architecture& model, const TensorId& id, const StoredTensors& stored) {
  const std::string layer = is_in_layer(id.role) ? fmt::format("blk.{}.", id.layer) : "";
  const std::string stem = layer + std::string(names_of(id.role).gguf);
  TensorPlace place = own_place(model, id, fmt::format("{}{}", stem, name_ending(id)));
  if (is_qkv(id.role) && stored.contains(layer + "attn_qkv.weight")) {
    place.name = fmt::format("{}attn_qkv{}", layer, name_ending(id));
    fuse_qkv(model, id.role, place);
  } else if (is_mlp_matrix(id.role) && model.experts > 1) {
    place.name = fmt::format("{}.{}.weight", stem, id.expert);  // as the first Mixtral files have it
    if (!stored.contains(place.name)) {
      place.name = stem + "_exps.weight";
      stack_experts(model, id.expert, place);
    }
  }
  if ((id.role == Role::query || id.role == Role::key) &&
      (model.family == "llama" || model.family == "mixtral")) {
    place.interleaved_head = model.head_dim;
  }
  return place;
}

}  // namespace

TensorPlace place_of(WeightFormat format, const Architecture& architecture, const TensorId& id,
                     const StoredTensors& stored) {
  if (format == WeightFormat::gguf) return gguf_place(architecture, id, stored);
  return architecture.family == "gpt2" ? gpt2_place(architecture, id, stored)
                                       : transformers_place(architecture, id, stored);
}

bool is_derived_tensor(std::string_view name) {
  return name == "rope_freqs.weight" || name.find("rotary_emb.") != std::string_view::npos ||
         name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
}

}  // namespace stridewise
