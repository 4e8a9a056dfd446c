#include "model/tensor_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "model/families.h"
#include "model/stored_matrix.h"

namespace stridewise {
namespace {

/// Each lists the spellings in use. One that ends in `!` has no ".weight", and `#` stands for an expert's
/// number.
struct RoleNames {
  Role role;
  std::string_view transformers;
  std::string_view gguf;
};

// clang-format off
constexpr auto kStoredNames = std::to_array<RoleNames>({
    {Role::embedding, "embed_tokens wte", "token_embd"},
    {Role::positions, "wpe", "position_embd"},
    {Role::final_norm, "norm ln_f embedding_norm", "output_norm token_embd_norm"},
    {Role::output, "lm_head", "output"},
    {Role::side_embedding, "embed_tokens_per_layer", "per_layer_token_embd"},
    {Role::side_projection, "per_layer_model_projection", "per_layer_model_proj"},
    {Role::side_norm, "per_layer_projection_norm", "per_layer_proj_norm"},
    {Role::attention_norm, "input_layernorm ln_1 operator_norm", "attn_norm"},
    {Role::query, "self_attn.q_proj self_attn.q_b_proj", "attn_q attn_q_b"},
    {Role::key, "self_attn.k_proj", "attn_k"},
    {Role::value, "self_attn.v_proj", "attn_v"},
    {Role::query_norm, "self_attn.q_norm self_attn.q_layernorm", "attn_q_norm"},
    {Role::key_norm, "self_attn.k_norm self_attn.k_layernorm", "attn_k_norm"},
    {Role::attention_gate, "self_attn.q_proj", "attn_q"},
    {Role::sinks, "self_attn.sinks!", "attn_sinks"},
    {Role::attention_out, "self_attn.o_proj attn.c_proj self_attn.out_proj linear_attn.out_proj conv.out_proj",
     "attn_output ssm_out shortconv.out_proj"},
    {Role::post_attention_norm, "post_attention_layernorm", "post_attention_norm"},
    {Role::query_down, "self_attn.q_a_proj", "attn_q_a"},
    {Role::query_latent_norm, "self_attn.q_a_layernorm", "attn_q_a_norm"},
    {Role::rotary_query, "self_attn.q_b_proj self_attn.q_proj", "attn_q_b attn_q"},
    {Role::latent, "self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {Role::latent_norm, "self_attn.kv_a_layernorm", "attn_kv_a_norm"},
    {Role::key_up, "self_attn.kv_b_proj", "attn_k_b attn_kv_b"},
    {Role::value_up, "self_attn.kv_b_proj", "attn_v_b attn_kv_b"},
    {Role::mixer_in, "linear_attn.in_proj_qkv conv.in_proj", "attn_qkv shortconv.in_proj"},
    {Role::convolution, "linear_attn.conv1d conv.conv", "ssm_conv1d shortconv.conv"},
    {Role::mixer_gate, "linear_attn.in_proj_z", "attn_gate"},
    {Role::delta_strength, "linear_attn.in_proj_b", "ssm_beta"},
    {Role::delta_decay, "linear_attn.in_proj_a", "ssm_alpha"},
    {Role::decay_offset, "linear_attn.dt_bias!", "ssm_dt.bias!"},
    {Role::decay_rate, "linear_attn.A_log!", "ssm_a!"},
    {Role::delta_norm, "linear_attn.norm", "ssm_norm"},
    {Role::mlp_norm, "pre_feedforward_layernorm ln_2 ffn_norm", "ffn_norm"},
    {Role::gate, "mlp.gate_proj feed_forward.w1 mlp.shared_experts.gate_proj mlp.shared_expert.gate_proj",
     "ffn_gate ffn_gate_shexp"},
    {Role::up, "mlp.up_proj mlp.c_fc feed_forward.w3 mlp.shared_experts.up_proj mlp.shared_expert.up_proj",
     "ffn_up ffn_up_shexp"},
    {Role::down, "mlp.down_proj mlp.c_proj feed_forward.w2 mlp.shared_experts.down_proj mlp.shared_expert.down_proj "
                 "shared_mlp.output_linear",
     "ffn_down ffn_down_shexp"},
    {Role::dense_gate, "mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
    {Role::post_dense_norm, "post_feedforward_layernorm_1", "post_ffw_norm_1"},
    {Role::router_norm, "router.scale!", "ffn_gate_inp.scale!"},
    {Role::router, "mlp.gate block_sparse_moe.gate mlp.router router.proj", "ffn_gate_inp"},
    {Role::choice_bias, "mlp.gate.e_score_correction_bias!", "exp_probs_b.bias!"},
    {Role::expert_scales, "router.per_expert_scale!", "ffn_down_exps.scale!"},
    {Role::expert_norm, "pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
    {Role::expert_gate, "mlp.experts.#.gate_proj block_sparse_moe.experts.#.w1 mlp.experts.#.w1 experts.#.gate_proj",
     "ffn_gate_exps ffn_gate.#"},
    {Role::expert_up, "mlp.experts.#.up_proj block_sparse_moe.experts.#.w3 mlp.experts.#.w3 experts.#.up_proj",
     "ffn_up_exps ffn_up.#"},
    {Role::expert_down, "mlp.experts.#.down_proj block_sparse_moe.experts.#.w2 mlp.experts.#.w2 experts.#.down_proj "
                        "mlp.experts.down_proj! block_sparse_moe.experts.down_proj! experts.down_proj!",
     "ffn_down_exps ffn_down.#"},
    {Role::post_expert_norm, "post_feedforward_layernorm_2", "post_ffw_norm_2"},
    {Role::post_mlp_norm, "post_feedforward_layernorm", "post_ffw_norm"},
    {Role::side_gate, "per_layer_input_gate", "inp_gate"},
    {Role::side_out, "per_layer_projection", "proj"},
    {Role::post_side_norm, "post_per_layer_input_norm", "post_norm"},
    {Role::layer_scale, "layer_scalar!", "layer_output_scale"},
});
// clang-format on
static_assert(kStoredNames.size() == kRoles);

/// A tensor that holds the outputs of several roles, one after the other.
struct Fusion {
  std::vector<Role> roles;
  std::string_view transformers;
  std::string_view gguf;
};

const std::vector<Fusion>& fusions() {
  static const std::vector<Fusion> all = {
      {{Role::query, Role::key, Role::value}, "self_attn.qkv_proj attn.c_attn", "attn_qkv"},
      {{Role::latent, Role::key}, "self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
      {{Role::mixer_in, Role::mixer_gate}, "", "attn_qkv_gate"},
      {{Role::delta_strength, Role::delta_decay}, "", "ssm_beta_alpha"},
      {{Role::gate, Role::up}, "mlp.gate_up_proj shared_mlp.input_linear", "ffn_up"},
      {{Role::expert_gate, Role::expert_up},
       "mlp.experts.gate_up_proj! block_sparse_moe.experts.gate_up_proj! experts.gate_up_proj!",
       "ffn_gate_up_exps"}};
  return all;
}

bool has_name_starting(const StoredTensors& stored, std::string_view prefix) {
  const auto next = stored.lower_bound(prefix);
  return next != stored.end() && next->first.starts_with(prefix);
}

// What the names of the text model start with, but for its output matrix.
std::string text_prefix(WeightFormat format, const StoredTensors& stored) {
  if (format == WeightFormat::gguf) return "";
  for (const char* prefix :
       {"model.language_model.", "language_model.model.", "language_model.", "transformer."}) {
    if (has_name_starting(stored, prefix)) return prefix;
  }
  return has_name_starting(stored, "layers.") || has_name_starting(stored, "h.") ? "" : "model.";
}

std::string layer_prefix(WeightFormat format, const Architecture& model, const StoredTensors& stored,
                         int layer) {
  const char* word = format == WeightFormat::gguf ? "blk" : family_of(model).like_gpt ? "h" : "layers";
  return fmt::format("{}{}.{}.", text_prefix(format, stored), word, layer);
}

struct Spelling {
  std::string name;
  bool is_held = false;
  bool names_part = false;
};

class PlaceFinder {
 public:
  PlaceFinder(WeightFormat format, const Architecture& model, const TensorId& id, const StoredTensors& stored)
      : is_gguf_(format == WeightFormat::gguf),
        model_(model),
        family_(family_of(model)),
        layer_(model.layers[id.layer]),
        id_(id),
        stored_(stored),
        prefix_(is_in_layer(id.role) ? layer_prefix(format, model, stored, id.layer)
                                     : text_prefix(format, stored)) {
    if (id.role == Role::output)
      prefix_ = has_name_starting(stored, "language_model.") ? "language_model." : "";
  }

  TensorPlace find() const {
    Spelling spelling = own_spelling(id_.role);
    const auto [rows, columns] = shape_of(model_, id_);
    TensorPlace place = {.shape = is_flat() ? std::vector{columns} : std::vector{rows, columns}};
    fuse(spelling, place);
    place.name = spelling.name;
    split_by_head(place);
    if (id_.role == Role::convolution && !id_.bias) transpose(place);
    if (!is_gguf_) follow_safetensors(place);
    if (is_gguf_ && family_.gguf_pairs_neighbours && (id_.role == Role::query || id_.role == Role::key))
      pair_neighbours(place, layer_.attention.head_dim);
    if (parts_of(model_, id_) > 0 && !spelling.names_part) stack_parts(place);
    return place;
  }

 private:
  bool is_flat() const { return id_.bias || (is_vector(id_) && id_.role != Role::convolution); }
  int64_t outputs_of(Role role) const { return shape_of(model_, {role, id_.layer}).rows; }

  // The first that the files hold, or else the first of all.
  Spelling spelled(std::string_view transformers, std::string_view gguf) const {
    Spelling first;
    for (std::string word : split(is_gguf_ ? gguf : transformers, ' ')) {
      const size_t number = word.find('#');
      if (number != std::string::npos) word.replace(number, 1, std::to_string(id_.part));
      const bool is_whole = word.ends_with('!');
      const std::string stem = prefix_ + word.substr(0, word.size() - (is_whole ? 1 : 0));
      const std::string weight = is_whole ? stem : stem + ".weight";
      Spelling spelling = {!id_.bias ? weight : stem + (is_whole ? "_bias" : ".bias"),
                           holds_matrix(stored_, weight), number != std::string::npos};
      if (spelling.is_held) return spelling;
      if (first.name.empty()) first = spelling;
    }
    return first;
  }

  Spelling own_spelling(Role role) const {
    const RoleNames& names = *std::ranges::find(kStoredNames, role, &RoleNames::role);
    Spelling spelling = spelled(names.transformers, names.gguf);
    // Without a norm on the mixer's output, it is often the MLP's norm that is called "post attention".
    if (role != Role::mlp_norm || layer_.post_mixer_norm || spelling.is_held) return spelling;
    const Spelling other = own_spelling(Role::post_attention_norm);
    return other.is_held || !is_gguf_ ? other : spelling;
  }

  void fuse(Spelling& spelling, TensorPlace& place) const {
    for (const Fusion& fusion : fusions()) {
      if (std::ranges::count(fusion.roles, id_.role) == 0) continue;
      if (fusion.roles.front() == Role::gate && (!model_.gated_mlp || own_spelling(Role::gate).is_held))
        continue;
      const Spelling fused = spelled(fusion.transformers, fusion.gguf);
      if (!fused.is_held) continue;
      spelling = fused;
      place.shape.front() = 0;
      for (const Role role : fusion.roles) {
        if (role == id_.role) place.first_output = place.shape.front();
        place.shape.front() += outputs_of(role);
      }
    }
  }

  // Tensors in which each head has the outputs of two roles.
  void split_by_head(TensorPlace& place) const {
    const int64_t heads = layer_.attention.query_heads;
    const LatentSpec& latent = layer_.latent;
    const bool is_latent = layer_.mixer == Mixer::latent_attention;
    const Role second = is_latent ? Role::rotary_query : Role::attention_gate;
    if ((is_latent || layer_.attention.output_gate) && (id_.role == Role::query || id_.role == second)) {
      place.shape.front() = outputs_of(Role::query) + outputs_of(second);
      place.first_output = id_.role == second ? outputs_of(Role::query) / heads : 0;
      place.run = outputs_of(id_.role) / heads;
      place.stride = place.shape.front() / heads;
    }
    if (is_latent && latent.neighbours_pair && (id_.role == Role::rotary_query || id_.role == Role::key))
      pair_neighbours(place, latent.rotary_dim);
    if (place.name.find("kv_b") == std::string::npos) return;
    place.shape = {latent.plain_dim + latent.value_dim, latent.rank};
    place.transposed = id_.role == Role::key_up;
    if (id_.role == Role::value_up) place.first_output = latent.plain_dim;
  }

  void follow_safetensors(TensorPlace& place) const {
    if (is_norm(id_.role) && id_.role != Role::delta_norm && family_.norms_less_one)
      place.change = ValueChange::add_one;
    if (id_.role == Role::decay_rate) place.change = ValueChange::negate_exp;
    if (family_.like_gpt && is_projection(id_)) transpose(place);
    if (!family_.experts_alternate || !is_expert_matrix(id_.role)) return;
    if (!id_.bias && !stored_.contains(place.name + "_blocks")) transpose(place);
    if (id_.role == Role::expert_down) return;
    place.first_output = id_.role == Role::expert_up ? 1 : 0;
    place.run = 1;
    place.stride = 2;
  }

  void stack_parts(TensorPlace& place) const {
    (place.transposed ? place.first_input : place.first_output) += id_.part * place.shape.front();
    if (place.name.find("kv_b") != std::string::npos) {
      place.shape.front() *= parts_of(model_, id_);
    } else {
      place.shape.insert(place.shape.begin(), parts_of(model_, id_));
    }
  }

  static void transpose(TensorPlace& place) {
    place.transposed = true;
    std::swap(place.shape.front(), place.shape.back());
  }

  static void pair_neighbours(TensorPlace& place, int64_t channels) {
    place.pairs_neighbours = true;
    if (place.run == 0) place.run = place.stride = channels;
  }

  bool is_gguf_;
  const Architecture& model_;
  const Family& family_;
  const LayerSpec& layer_;
  TensorId id_;
  const StoredTensors& stored_;
  std::string prefix_;
};

}  // namespace

TensorPlace place_of(WeightFormat format, const Architecture& architecture, const TensorId& id,
                     const StoredTensors& stored) {
  return PlaceFinder(format, architecture, id, stored).find();
}

bool is_spare_tensor(WeightFormat format, const Architecture& architecture, std::string_view name,
                     const StoredTensors& stored) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  const auto ends = [&](std::string_view end) { return name.ends_with(end); };
  if (is_among(name, {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"}) ||
      name.starts_with("mtp.") || has("rotary_emb.") ||
      std::ranges::any_of(std::array{".attn.bias", ".attn.masked_bias", ".input_scale", ".activation_scale",
                                     ".k_scale", ".v_scale", ".kv_scale"},
                          ends))
    return true;
  // Each part of a model for more than text has a prefix of its own.
  if (text_prefix(format, stored).find("language_model") != std::string::npos && !has("language_model") &&
      !has("lm_head"))
    return true;
  if (ends("attn_kv_b.weight")) return true;  // kept beside its halves for older readers

  const std::string first_layer = layer_prefix(format, architecture, stored, 0);
  if (!name.starts_with(first_layer.substr(0, first_layer.size() - 2))) return false;
  const std::string_view rest = name.substr(first_layer.size() - 2);
  const int layer = parse_number<int>(rest.substr(0, rest.find('.'))).value_or(-1);
  if (layer < 0 || layer >= architecture.depth())
    return layer >= 0 && layer < architecture.depth() + architecture.draft_layers;
  return architecture.cache_layer(layer) != layer &&
         std::ranges::any_of(std::array{".k_", ".v_", ".attn_k", ".attn_v"}, has);
}

}  // namespace stridewise
