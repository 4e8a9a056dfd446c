#include "model/gguf_architecture.h"

#include <algorithm>

#include "base/text.h"
#include "model/gguf_rope.h"

namespace stridewise {
namespace {

const Family& gguf_family(const GgufFile& file) {
  const std::string kind = file.text("general.type").value_or("model");
  if (kind != "model") {
    throw InputError("{}: general.type is {}, not a whole model; name the model's own file",
                     file.path().string(), kind);
  }
  const std::string name = file.text("general.architecture").value_or("");
  if (const Family* family = find_gguf_family(name)) return *family;
  std::vector<std::string> names;
  for (const Family& known : families()) {
    if (find_gguf_family(known.gguf) == &known) names.emplace_back(known.gguf);
  }
  throw InputError("{}: general.architecture = \"{}\" is not supported; the architectures are {}",
                   file.path().string(), name, join(names, ", "));
}

int64_t rows_of_table(const StoredTensors& tensors, std::string_view name, std::string_view source) {
  const auto table = tensors.find(name);
  if (table != tensors.end()) return table->second.shape.front();
  throw InputError("{}: tensor {} is missing{}; use a file with the model's weights", source, name,
                   tensors.empty() ? ", as the file holds only a vocabulary" : "");
}

// One layer's part of the file.
struct GgufLayer {
  GgufFields& fields;
  const Family& family;
  const StoredTensors& tensors;
  int index;

  bool has_tensor(std::string_view name) const {
    return tensors.contains(fmt::format("blk.{}.{}", index, name));
  }

  NamedSize size(std::string_view key) const {
    fields.require(key);
    return fields.size_in_layer(key, index, 0);
  }

  // The key holds a period, or a flag for each layer.
  bool is_full(std::string_view key) const {
    if (fields.integers(key).size() > 1) return size(key).value == 0;
    return is_full_in_pattern(index, fields.positions_or(key, family.full_every));
  }
};

bool is_recurrent_layer(const GgufLayer& stated) {
  if (stated.family.mixer == Mixer::short_convolution)
    return stated.size("attention.head_count_kv").value == 0;
  if (stated.family.mixer == Mixer::attention) return false;
  const bool is_full = stated.is_full("full_attention_interval");
  return stated.fields.size_in_layer("attention.recurrent_layers", stated.index, is_full ? 0 : 1).value != 0;
}

void set_gguf_recurrence(const GgufLayer& stated, LayerSpec& layer) {
  const std::string& source = stated.fields.source();
  const bool is_delta = stated.family.mixer == Mixer::delta_rule;
  make_recurrent(stated.family, stated.size(is_delta ? "ssm.conv_kernel" : "shortconv.l_cache"), source,
                 layer);
  layer.convolution_bias = stated.has_tensor("shortconv.conv.bias");
  if (!is_delta) return;
  const NamedSize heads = stated.size("ssm.time_step_rank");
  layer.delta = checked_delta({stated.size("ssm.group_count"),
                               heads,
                               stated.size("ssm.state_size"),
                               {"ssm.inner_size over the heads",
                                stated.size("ssm.inner_size").value / std::max<int64_t>(heads.value, 1)}},
                              source);
  layer.delta.heads_alternate = true;
}

// Files from before llama.cpp cached latents have the heads' own sizes under the plain keys.
void set_gguf_latents(const GgufLayer& stated, LayerSpec& layer) {
  GgufFields& fields = stated.fields;
  const NamedSize rotary = stated.size("rope.dimension_count");
  const NamedSize key = fields.size_or("attention.key_length_mla", stated.size("attention.key_length").value);
  const NamedSize value =
      fields.size_or("attention.value_length_mla", stated.size("attention.value_length").value);
  set_latents({fields.size_or("attention.q_lora_rank", 0),
               stated.size("attention.kv_lora_rank"),
               rotary,
               {key.name, checked_size(key, 1, kLargestHead, fields.source()) -
                              checked_size(rotary, 2, kLargestHead, fields.source())},
               value},
              fields.source(), layer);
}

// The converter knows Granite 4's layers as "attention" only. Spelt "full_attention", they count as Mamba and
// are said to have no KV heads, though their tensors are all there.
NamedSize gguf_kv_heads(const GgufLayer& stated, int width, const NamedSize& heads) {
  const NamedSize said = stated.fields.size_in_layer("attention.head_count_kv", stated.index, heads.value);
  if (said.value != 0 || stated.family.name != "granitehybrid") return said;
  const std::string& source = stated.fields.source();
  const int64_t head_dim = std::max<int64_t>(width / std::max<int64_t>(heads.value, 1), 1);
  return {
      "the heads of attn_k",
      rows_of_table(stated.tensors, fmt::format("blk.{}.attn_k.weight", stated.index), source) / head_dim};
}

void refuse_mamba_and_experts(GgufFields& fields, const StoredTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (name.find(".ssm_") != std::string::npos)
      throw InputError("{}: {} is of a Mamba layer, which is not supported; use a model without any",
                       fields.source(), name);
  }
  fields.expect("expert_count", 0);
}

void set_gguf_attention(const GgufLayer& stated, const Architecture& model, LayerSpec& layer) {
  GgufFields& fields = stated.fields;
  const Family& family = stated.family;
  AttentionSpec& attention = layer.attention;
  // The first Gemma 2 files leave out the window and the caps.
  const bool has_cap = family.takes("attn_logit_softcapping");
  const int window = fields.positions_or("attention.sliding_window", has_cap ? 4096 : 0);
  attention.window = stated.is_full("attention.sliding_window_pattern") ? 0 : window;
  if (has_cap)
    attention.cap =
        fields.has("attn_logit_softcapping") ? fields.positive_or("attn_logit_softcapping", 0) : 50;

  const bool has_own = attention.window > 0 && fields.has("attention.key_length_swa");
  const NamedSize heads = stated.size("attention.head_count");
  set_heads(family,
            {heads, gguf_kv_heads(stated, model.width, heads),
             fields.size_or(has_own ? "attention.key_length_swa" : "attention.key_length", 0)},
            stated.size("embedding_length"), fields.source(), attention);
  if (layer.mixer == Mixer::latent_attention) return set_gguf_latents(stated, layer);
  fields.expect(has_own ? "attention.value_length_swa" : "attention.value_length", attention.head_dim);
  const int width_per_head = model.width / attention.query_heads;
  if (model.depth() == family.depth_with_own_scalar) attention.query_scale = inverse_root(width_per_head);
  attention.query_scale = fields.positive_or("attention.scale", attention.query_scale);

  attention.qkv_bias |= stated.has_tensor("attn_q.bias") || stated.has_tensor("attn_qkv.bias");
  attention.out_bias |= stated.has_tensor("attn_output.bias");
  attention.values_from_keys = attention.value_norm && !stated.has_tensor("attn_v.weight");
  if (family.takes("use_qk_norm") && stated.has_tensor("attn_q_norm.weight"))
    attention.qk_norm = HeadNorm::each_head;
}

void set_gguf_mlp(const GgufLayer& stated, LayerSpec& layer) {
  GgufFields& fields = stated.fields;
  const Family& family = stated.family;
  const NamedSize dense = fields.size_in_layer("feed_forward_length", stated.index, 0);
  const NamedSize count = fields.size_or("expert_count", 0);
  StatedExperts sizes = {count, fields.size_or("expert_used_count", 0),
                         fields.size_or("expert_feed_forward_length", dense.value)};
  const bool is_leading = stated.index < fields.positions_or("leading_dense_block_count", 0);
  const bool is_dense = count.value == 0 || is_leading ||
                        (stated.has_tensor("ffn_up.weight") && !stated.has_tensor("ffn_gate_inp.weight"));
  layer.mlp_bias |= stated.has_tensor("ffn_up.bias");
  if (is_dense || family.layer.experts.own_norms)
    layer.mlp_width = checked_size(stated.size("feed_forward_length"), 1, kWidestMlp, fields.source());
  if (is_dense) return;

  if (family.takes("n_group")) {
    // Earlier converters left the groups out, and DeepSeek V3 with its 256 experts has them.
    const bool is_v3 = count.value == 256;
    sizes.groups = fields.size_or("expert_group_count", is_v3 ? 8 : 1);
    sizes.chosen_groups = fields.size_or("expert_group_used_count", is_v3 ? 4 : 1);
  }
  ExpertSpec& experts = layer.experts = checked_experts(family, sizes, fields.source());
  fields.expect("expert_gating_func", experts.sigmoid_scores ? 2 : 1);
  experts.scale = fields.positive_or("expert_weights_scale", 1);
  experts.shares_sum_to_one =
      fields.size_or("expert_weights_norm", experts.sigmoid_scores ? 0 : 1).value != 0;
  if (experts.own_norms) return;
  const int64_t shared = int64_t{fields.positions_or("expert_shared_count", 0)} * experts.width;
  layer.mlp_width = checked_size(fields.size_or("expert_shared_feed_forward_length", shared), 0, kWidestMlp,
                                 fields.source());
}

// With sizes that each layer then replaces.
Architecture gguf_outline(GgufFields& fields, const Family& family, const StoredTensors& tensors) {
  const int drafts = checked_size(fields.size_or("nextn_predict_layers", 0), 0, kMostLayers, fields.source());
  NamedSize layers = fields.size("block_count");
  layers.value = checked_size(layers, drafts + 1, kMostLayers, fields.source()) - drafts;
  const NamedSize one = {"", 1};
  Architecture model = family_architecture(
      family,
      {layers,
       fields.size("embedding_length"),
       {one, one, one},
       one,
       fields.size_or("vocab_size", rows_of_table(tensors, "token_embd.weight", fields.source()))},
      fields.source());
  model.draft_layers = drafts;

  const char* epsilon =
      model.norm == NormKind::rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
  fields.require(epsilon);
  model.norm_epsilon = fields.positive_or(epsilon, 0);
  model.trained_context = fields.positions_or("context_length", 0);
  model.tied_output = !tensors.contains("output.weight");
  model.side_width =
      checked_size(fields.size_or("embedding_length_per_layer_input", 0), 0, kLargestHead, fields.source());
  model.embedding_scale = fields.positive_or("embedding_scale", model.embedding_scale);
  model.branch_scale = fields.positive_or("residual_scale", 1);
  model.logit_scale = 1 / fields.positive_or("logit_scale", 1);
  const bool omits_cap = family.takes("attn_logit_softcapping") && !fields.has("final_logit_softcapping");
  model.logit_cap = fields.positive_or("final_logit_softcapping", omits_cap ? 30 : 0);
  return model;
}

}  // namespace

Architecture gguf_architecture(const GgufFile& file, const StoredTensors& tensors) {
  const Family& family = gguf_family(file);
  GgufFields fields(file, family.gguf);
  if (family.name == "granitehybrid") refuse_mamba_and_experts(fields, tensors);
  Architecture model = gguf_outline(fields, family, tensors);
  fields.expect("attention.causal", 1);
  for (const char* key : {"attention.max_alibi_bias", "attention.clamp_kqv"}) fields.expect(key, 0);

  for (int index = 0; index < model.depth(); ++index) {
    const GgufLayer stated = {fields, family, tensors, index};
    LayerSpec& layer = model.layers[index];
    is_recurrent_layer(stated) ? set_gguf_recurrence(stated, layer)
                               : set_gguf_attention(stated, model, layer);
    set_gguf_mlp(stated, layer);
  }
  share_caches(fields.size_or("attention.shared_kv_layers", 0), fields.source(), model);
  if (family.like_gpt) {
    constexpr std::string_view kTable = "position_embd.weight";
    model.learned_positions = checked_size({kTable, rows_of_table(tensors, kTable, fields.source())}, 1,
                                           kMostPositions, fields.source());
  } else {
    set_gguf_ropes(fields, tensors, model);
  }
  if (model.family == "llama" && model.layers.front().experts.count > 0) model.family = "mixtral";
  fields.warn_of_unread();
  return model;
}

}  // namespace stridewise
