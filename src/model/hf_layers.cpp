#include "model/hf_layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "model/hf_rope.h"

namespace stridewise {
namespace {

enum class LayerKind { full, windowed, recurrent };

// 0 where it is off.
int hf_window(const HfModel& stated, const Architecture& model) {
  const HfFields& fields = stated.fields;
  if (stated.takes("use_sliding_window") && !fields.flag("use_sliding_window")) return 0;
  const int window = fields.positions("sliding_window");
  if (stated.takes("sliding_window")) return window;
  if (window > 0 && window < model.trained_context)
    fields.refuse("sliding_window", fmt::format("{} has no window: remove the field", model.family));
  return 0;
}

const Json& list_by_layer(const HfFields& fields, std::string_view key, int depth) {
  const Json& list = fields.value(key);
  if (!list.is_array() || std::cmp_not_equal(list.size(), depth))
    fields.mistyped(key, fmt::format("a list with an entry for each of the {} layers", depth));
  return list;
}

bool lists_layer(const HfFields& fields, std::string_view key, int layer) {
  return fields.has(key) && std::ranges::count(fields.numbers(key), layer) > 0;
}

bool has_rope(const HfModel& stated, int layer, int depth) {
  const HfFields& fields = stated.fields;
  if (stated.takes("position_embedding_type")) return fields.value("position_embedding_type") == "rope";
  if (!stated.takes("no_rope_layer_interval")) return true;
  const int every = fields.positions("no_rope_layer_interval");
  if (!fields.has("no_rope_layers")) return !is_full_in_pattern(layer, every);
  const std::vector<double> turns = fields.numbers("no_rope_layers");
  if (std::ssize(turns) < depth) list_by_layer(fields, "no_rope_layers", depth);
  return turns[layer] != 0;
}

LayerKind listed_kind(const HfModel& stated, const Json& type, int window) {
  const Mixer mixer = stated.family.mixer;
  const char* other = mixer == Mixer::attention    ? "sliding_attention"
                      : mixer == Mixer::delta_rule ? "linear_attention"
                                                   : "conv";
  if (type == "full_attention" || type == "attention") return LayerKind::full;
  if (type != other) {
    throw InputError(
        "{}: layer_types has {}, which is not supported; this family's types are full_attention and {}",
        stated.fields.source(), dump_json(type), other);
  }
  if (mixer != Mixer::attention) return LayerKind::recurrent;
  if (window == 0) stated.fields.refuse("layer_types", "sliding_attention needs a sliding_window that is on");
  return LayerKind::windowed;
}

LayerKind kind_of_layer(const HfModel& stated, int layer, int depth, int window) {
  const HfFields& fields = stated.fields;
  const Family& family = stated.family;
  const std::string_view pattern = fields.first_of({"full_attention_interval", "sliding_window_pattern"});
  const bool lists_full = fields.has("full_attn_idxs");
  if (stated.takes("global_head_dim") && layer == depth - 1) return LayerKind::full;  // whatever is listed
  if (fields.has("layer_types"))
    return listed_kind(stated, list_by_layer(fields, "layer_types", depth)[layer], window);

  const LayerKind other = family.mixer != Mixer::attention ? LayerKind::recurrent
                          : window > 0                     ? LayerKind::windowed
                                                           : LayerKind::full;
  bool is_full = false;
  if (family.mixer == Mixer::short_convolution) {
    is_full = !lists_full || lists_layer(fields, "full_attn_idxs", layer);
  } else if (family.full_every > 0) {
    is_full = is_full_in_pattern(
        layer, checked_size(fields.size_or(pattern, family.full_every), 1, kMostLayers, fields.source()));
  } else if (stated.takes("max_window_layers")) {
    is_full = layer < fields.positions("max_window_layers");
  } else if (stated.takes("no_rope_layer_interval")) {
    is_full = has_rope(stated, layer, depth);
  }
  return is_full ? LayerKind::full : other;
}

void set_hf_recurrence(const HfModel& stated, LayerSpec& layer) {
  const HfFields& fields = stated.fields;
  if (stated.family.mixer == Mixer::short_convolution) {
    make_recurrent(stated.family, fields.size_or("conv_L_cache", 3), fields.source(), layer);
    layer.convolution_bias = fields.flag("conv_bias");
    return;
  }
  make_recurrent(stated.family, fields.size_or("linear_conv_kernel_dim", 4), fields.source(), layer);
  layer.delta = checked_delta(
      {fields.size_or("linear_num_key_heads", 16), fields.size_or("linear_num_value_heads", 32),
       fields.size_or("linear_key_head_dim", 128), fields.size_or("linear_value_head_dim", 128)},
      fields.source());
}

// Full layers have heads of their own. transformers 5 lists them by layer when it saves.
void set_own_heads(const HfModel& stated, int index, AttentionSpec& attention) {
  const HfFields& fields = stated.fields;
  const bool shares_projection = fields.flag("attention_k_eq_v");
  const NamedSize global_dim = fields.size("global_head_dim");
  const NamedSize global_heads = fields.size_or("num_global_key_value_heads", attention.kv_heads);
  StatedHeads heads = {fields.size("num_attention_heads"),
                       {"num_key_value_heads", attention.kv_heads},
                       {"head_dim", attention.head_dim}};
  if (fields.has("per_layer_config")) {
    const HfFields listed = fields.object("per_layer_config");
    for (const auto& item : fields.value("per_layer_config").items()) {
      if (parse_number<int>(item.key()) != index) continue;
      const HfFields own = listed.object(item.key());
      heads.head_dim = own.size_or("head_dim", attention.head_dim);
      heads.kv_heads = own.size_or("num_key_value_heads", attention.kv_heads);
      own.warn_of_unread_fields();
    }
  } else if (attention.window == 0) {
    heads.head_dim = global_dim;
    if (shares_projection) heads.kv_heads = global_heads;
  }
  set_heads(stated.family, heads, fields.size("hidden_size"), fields.source(), attention);
  attention.values_from_keys = shares_projection && attention.window == 0;
}

void set_hf_attention(const HfModel& stated, int index, LayerSpec& layer) {
  const HfFields& fields = stated.fields;
  AttentionSpec& attention = layer.attention;
  if (stated.takes("global_head_dim")) set_own_heads(stated, index, attention);
  if (layer.mixer == Mixer::latent_attention) {
    fields.expect("attention_bias", false);
    fields.has("qk_head_dim");  // the sum of two others
    set_latents({fields.size_or("q_lora_rank", 0), fields.size("kv_lora_rank"),
                 fields.size("qk_rope_head_dim"), fields.size("qk_nope_head_dim"), fields.size("v_head_dim")},
                fields.source(), layer);
    layer.latent.neighbours_pair = fields.flag("rope_interleave");
  }
  if (stated.takes("attention_bias")) {
    attention.qkv_bias = fields.flag("attention_bias");
    attention.out_bias = attention.qkv_bias && !stated.family.unbiased_output;
  }
  if (attention.output_gate) fields.expect("attn_output_gate", true);
  if (stated.takes("use_qk_norm") && fields.flag("use_qk_norm")) attention.qk_norm = HeadNorm::each_head;
  if (stated.takes("query_pre_attn_scalar"))
    attention.query_scale = inverse_root(fields.positive("query_pre_attn_scalar"));
  if (stated.takes("attention_multiplier")) attention.query_scale = fields.positive("attention_multiplier");
  attention.cap = fields.positive_or("attn_logit_softcapping", 0);
}

// Two thirds of the stated width, as a gated MLP has three matrices for a plain one's two.
int adjusted_mlp_width(const HfFields& fields) {
  const NamedSize stated = fields.size(fields.first_of({"block_ff_dim", "intermediate_size"}));
  double width = checked_size(stated, 1, kWidestMlp, fields.source());
  const double multiple = checked_size(fields.size("block_multiple_of"), 1, kWidestMlp, fields.source());
  const bool is_multiplied = fields.positive_or("block_ffn_dim_multiplier", 0) > 0;
  fields.expect("block_use_swiglu", true);
  if (fields.flag("block_auto_adjust_ff_dim")) {
    width = std::floor(2 * width / 3);
    if (is_multiplied)
      width =
          multiple *
          std::ceil(std::floor(width * fields.value("block_ffn_dim_multiplier").get<double>()) / multiple);
  }
  return checked_size({stated.name, static_cast<int64_t>(std::min(width, 1e15))}, 1, kWidestMlp,
                      fields.source());
}

ExpertSpec hf_experts(const HfModel& stated) {
  const HfFields& fields = stated.fields;
  StatedExperts sizes = {
      fields.size(fields.first_of({"num_experts", "n_routed_experts", "num_local_experts"})),
      fields.size(fields.first_of({"top_k_experts", "num_experts_per_tok"})),
      fields.size(
          fields.first_of({"moe_intermediate_size", "expert_intermediate_size", "intermediate_size"}))};
  if (stated.takes("n_group")) {
    sizes.groups = fields.size("n_group");
    sizes.chosen_groups = fields.size("topk_group");
    fields.expect("scoring_func", "sigmoid");
    fields.expect("topk_method", "noaux_tc");
    fields.expect("moe_layer_freq", 1);
  }
  ExpertSpec experts = checked_experts(stated.family, sizes, fields.source());
  if (stated.takes("norm_topk_prob")) experts.shares_sum_to_one = fields.flag("norm_topk_prob");
  if (stated.takes("routed_scaling_factor")) experts.scale = fields.positive("routed_scaling_factor");
  return experts;
}

bool has_experts(const HfModel& stated, int layer) {
  const HfFields& fields = stated.fields;
  if (!stated.takes("num_local_experts")) return false;
  if (stated.takes("enable_moe_block")) return fields.flag("enable_moe_block");
  if (stated.takes("first_k_dense_replace")) return layer >= fields.positions("first_k_dense_replace");
  return !stated.takes("decoder_sparse_step") ||
         (is_full_in_pattern(layer, fields.positions("decoder_sparse_step")) &&
          !lists_layer(fields, "mlp_only_layers", layer));
}

void set_hf_mlp(const HfModel& stated, int index, LayerSpec& layer) {
  const HfFields& fields = stated.fields;
  if (stated.takes("mlp_bias")) layer.mlp_bias = fields.flag("mlp_bias");
  if (stated.takes("block_multiple_of")) layer.mlp_width = adjusted_mlp_width(fields);
  if (stated.takes("num_kv_shared_layers") && fields.flag("use_double_wide_mlp") && !layer.owns_cache())
    layer.mlp_width *= 2;
  if (stated.takes("shared_intermediate_size")) {
    fields.expect("num_local_experts", 0);
    fields.expect("num_experts_per_tok", 0);
    fields.has("time_step_limit");  // of Mamba layers
    fields.expect("normalization_function", "rmsnorm");
    layer.mlp_width = checked_size(fields.size("shared_intermediate_size"), 1, kWidestMlp, fields.source());
    return;
  }
  if (!has_experts(stated, index)) return;
  layer.experts = hf_experts(stated);
  if (layer.experts.own_norms) return;
  NamedSize shared = {"shared_expert_intermediate_size", 0};
  if (stated.takes(shared.name)) shared = fields.size(shared.name);
  if (stated.takes("n_shared_experts"))
    shared = {"the shared experts' width",
              int64_t{fields.positions("n_shared_experts")} * layer.experts.width};
  layer.mlp_width = checked_size(shared, 0, kWidestMlp, fields.source());
}

}  // namespace

void set_hf_layers(const HfModel& stated, Architecture& model) {
  const HfFields& fields = stated.fields;
  const int window = hf_window(stated, model);
  for (int index = 0; index < model.depth(); ++index) {
    LayerSpec& layer = model.layers[index];
    const LayerKind kind = kind_of_layer(stated, index, model.depth(), window);
    layer.attention.window = kind == LayerKind::windowed ? window : 0;
    kind == LayerKind::recurrent ? set_hf_recurrence(stated, layer) : set_hf_attention(stated, index, layer);
  }
  if (stated.takes("num_kv_shared_layers"))
    share_caches(fields.size_or("num_kv_shared_layers", 0), fields.source(), model);
  set_hf_ropes(fields, stated.family, model);
  for (int index = 0; index < model.depth(); ++index) {
    if (!has_rope(stated, index, model.depth())) model.layers[index].attention.rope = -1;
    set_hf_mlp(stated, index, model.layers[index]);
  }
}

}  // namespace stridewise
