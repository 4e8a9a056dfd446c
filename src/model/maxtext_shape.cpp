#include "model/maxtext_shape.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/part_keys.h"
#include "model/rope.h"
#include "model/stated_shape.h"

namespace stridewise {
namespace {

constexpr std::string_view kShapeSource = "the model's shape";
constexpr int kMostMaxtextExperts = 1 << 9;

StatedShape maxtext_shape(const Config& config) {
  // Errors name the key that users set; the value is the one that global_parameter_scale has multiplied.
  const auto scaled = [&](std::string_view key) { return NamedSize{key, config.integer(key.substr(5))}; };
  const auto plain = [&](std::string_view key) { return NamedSize{key, config.integer(key)}; };
  StatedShape shape = {
      .layers = scaled("base_num_decoder_layers"),
      .width = scaled("base_emb_dim"),
      .heads = {scaled("base_num_query_heads"), scaled("base_num_kv_heads"), plain("head_dim")},
      .mlp_width = scaled("base_mlp_dim"),
      .vocab = plain("vocab_size")};
  if (config.text("decoder_block") == "gemma2") shape.layers.value *= 2;
  return shape;
}

NamedSize maxtext_size(const Config& config, std::string_view key) { return {key, config.integer(key)}; }

/// For a key in which 0 or -1 means that it is not set.
NamedSize maxtext_size_or(const Config& config, std::string_view key, const NamedSize& unset) {
  return config.integer(key) > 0 ? maxtext_size(config, key) : unset;
}

float maxtext_positive(const Config& config, std::string_view key) {
  return checked_positive(key, config.number(key), kShapeSource);
}

const Family& maxtext_family(const Config& config) {
  const std::string block = config.text("decoder_block");
  if (block == "llama2") return *find_family("llama");
  if (block == "deepseek") return *find_family("deepseek_v3");
  if (block == "gemma4_small") return *find_family("gemma4");
  return *find_family(block == "qwen3_5" ? "qwen3_5_moe" : block);
}

/// Keys that only some blocks read. The others refuse a value that is not the default.
struct BlockKeys {
  std::string_view blocks;
  std::string_view keys;
};

constexpr auto kBlockKeys = std::to_array<BlockKeys>({
    {"qwen3_5 gpt_oss olmo3", "inhomogeneous_layer_cycle_interval"},
    {"qwen3_5 gemma4 deepseek", "shared_experts"},
    {"gpt_oss deepseek", "routed_bias"},
    {"deepseek",
     "first_num_dense_layers routed_score_func routed_scaling_factor n_routing_groups topk_routing_group "
     "q_lora_rank"},
    {"qwen3_5", "partial_rotary_factor use_mrope"},
    {"gpt_oss", "attention_sink mlp_bias mlp_activations_limit"},
    {"gemma3", "rope_linear_scaling_factor"},
    {"gemma3 gemma4 gemma4_small", "local_rope_max_timescale"},
    {"gemma4 gemma4_small",
     "global_rope_max_timescale local_rope_proportion global_rope_proportion global_head_dim "
     "global_num_kv_heads v_norm_with_scale"},
    {"gemma4", "share_kv_projections"},
    {"gemma4_small",
     "num_kv_shared_layers use_double_wide_mlp hidden_size_per_layer_input vocab_size_per_layer_input"},
});

/// The values without which a block is not built, as `key=value` words.
std::string_view values_needed_by(std::string_view block, bool has_experts) {
  if (block == "qwen3_5")
    return "shared_experts=1 rope_type=default sliding_window_size=0 attention_bias=False";
  if (block == "deepseek") {
    return "attention_type=mla rope_type=yarn routed_score_func=sigmoid sliding_window_size=0 "
           "attention_bias=False use_qk_norm=False attn_logits_soft_cap=0.0";
  }
  if (block == "gpt_oss") return "inhomogeneous_layer_cycle_interval=2 mlp_activations=sigmoid,linear";
  if (block == "olmo3") return "inhomogeneous_layer_cycle_interval=4";
  if (block == "gemma3") return "rope_type=default";
  if (block == "gemma4_small") return "rope_type=default v_norm_with_scale=False num_experts=1";
  if (block != "gemma4") return "";
  return has_experts ? "rope_type=default v_norm_with_scale=False shared_experts=1 norm_topk_prob=True "
                       "use_post_ffw_norm=True"
                     : "rope_type=default v_norm_with_scale=False shared_experts=0";
}

void refuse_unbuilt_shape(const Config& config, const std::string& block) {
  std::vector<std::string> faults;
  const auto need = [&](const std::string& key, std::string_view value) {
    if (join(config.list(key), ",") != value) faults.push_back(fmt::format("{}={}", key, value));
  };
  for (const BlockKeys& row : kBlockKeys) {
    if (std::ranges::count(split(row.blocks, ' '), block) > 0) continue;
    for (const std::string& key : split(row.keys, ' ')) need(key, find_key(key)->default_value);
  }
  for (const std::string& word : split(values_needed_by(block, config.integer("num_experts") > 1), ' ')) {
    if (!word.empty()) need(split(word, '=')[0], split(word, '=')[1]);
  }
  if (block != "deepseek" && config.text("attention_type") == "mla") need("attention_type", "global");
  if (block == "gpt3" && config.text("rope_type") == "yarn") need("rope_type", "default");
  if (block == "deepseek") need("base_num_kv_heads", config.text("base_num_query_heads"));
  if (block == "qwen3_5" && config.text("use_qk_norm_in_gdn") == "False") need("use_qk_norm_in_gdn", "True");
  if (block == "gemma4_small" && config.integer("hidden_size_per_layer_input") > 0)
    need("vocab_size_per_layer_input", config.text("vocab_size"));
  if (!faults.empty())
    throw InputError("decoder_block={} is built only with {}; set that, or choose another block", block,
                     join(faults, " "));
}

/// MaxText too passes over these keys where the model has no such part.
void note_idle_shape_keys(const Config& config, const std::string& block) {
  std::vector<std::string> idle = config.demanded_keys();
  std::erase_if(idle, [&](const std::string& name) {
    return !is_idle(name, [&](std::string_view key) { return config.text(key); });
  });
  const auto add = [&](std::string_view keys) {
    for (const std::string& key : split(keys, ' ')) {
      if (config.demanded(key)) idle.push_back(key);
    }
  };
  if (block == "deepseek") add("head_dim");
  if (is_among(block, {"qwen3_5", "gemma3", "gemma4", "gemma4_small"})) add("use_qk_norm");
  if (block == "olmo3") add("use_post_attn_norm use_post_ffw_norm");
  if (!idle.empty()) note("recorded, with no effect on this {} model: {}", block, join(idle, ", "));
}

/// MaxText knows some models by name. Their file, given as the config, has no name, but has their depth.
bool is_maxtext_model(const Config& config, std::string_view name, int depth) {
  return config.text("model_name").starts_with(name) ||
         (config.text("model_name") == "default" && config.integer("num_decoder_layers") == depth);
}

bool has_full_attention(const Config& config, const Family& family, int index) {
  int every = family.full_every;
  if (family.mixer == Mixer::delta_rule)
    every = static_cast<int>(config.integer("inhomogeneous_layer_cycle_interval"));
  if (config.text("decoder_block") == "gemma4_small" && is_maxtext_model(config, "gemma4-e2b", 35)) every = 5;
  return is_full_in_pattern(index, every);
}

void set_maxtext_attention(const Config& config, const Family& family, bool is_full, LayerSpec& layer) {
  const auto size = [&](std::string_view key) { return maxtext_size(config, key); };
  const std::string block = config.text("decoder_block");
  const StatedShape shape = maxtext_shape(config);
  AttentionSpec& attention = layer.attention;
  if (!is_among(block, {"qwen3_5", "gemma3", "gemma4", "gemma4_small"})) {
    const HeadNorm norm = block == "olmo3" ? HeadNorm::all_heads : HeadNorm::each_head;
    attention.qk_norm = config.flag("use_qk_norm") ? norm : HeadNorm::none;
  }
  attention.qkv_bias = block == "gpt3" || config.flag("attention_bias");
  attention.out_bias = attention.qkv_bias && is_among(block, {"gpt3", "gpt_oss", "olmo3"});
  attention.sinks = config.flag("attention_sink");
  attention.cap = static_cast<float>(config.number("attn_logits_soft_cap"));
  // Where the kinds of layer differ in more than their window, it is what tells them apart.
  const int window = checked_size(size("sliding_window_size"), family.window_theta > 0 ? 1 : 0,
                                  kMostPositions, kShapeSource);
  attention.window = is_full ? 0 : window;
  if (config.text("model_name").starts_with("gemma2-27b") ||
      (block == "gemma3" && is_maxtext_model(config, "gemma3-27b", family.depth_with_own_scalar)))
    attention.query_scale =
        inverse_root(std::max(1, static_cast<int>(shape.width.value) / attention.query_heads));
  if (family.name == "gemma4" && is_full) {
    set_heads(family,
              {shape.heads.query_heads, maxtext_size_or(config, "global_num_kv_heads", shape.heads.kv_heads),
               maxtext_size_or(config, "global_head_dim", shape.heads.head_dim)},
              shape.width, kShapeSource, attention);
    attention.values_from_keys = config.flag("share_kv_projections");
  }
  if (layer.mixer != Mixer::latent_attention) return;
  set_latents({size("q_lora_rank"), size("kv_lora_rank"), size("qk_rope_head_dim"), size("qk_nope_head_dim"),
               size("v_head_dim")},
              kShapeSource, layer);
  const float sharpening =
      yarn_amplitude(maxtext_positive(config, "rope_factor"), static_cast<float>(config.number("mscale")));
  attention.query_scale *= sharpening * sharpening;
}

void set_maxtext_recurrence(const Config& config, const Family& family, LayerSpec& layer) {
  const auto size = [&](std::string_view key) { return maxtext_size(config, key); };
  make_recurrent(family, size("gdn_conv_kernel_dim"), kShapeSource, layer);
  layer.delta = checked_delta({size("gdn_num_key_heads"), size("gdn_num_value_heads"),
                               size("gdn_key_head_dim"), size("gdn_value_head_dim")},
                              kShapeSource);
}

void set_maxtext_experts(const Config& config, const Family& family, LayerSpec& layer) {
  const auto size = [&](std::string_view key) { return maxtext_size(config, key); };
  const auto groups = [&](std::string_view key) { return maxtext_size_or(config, key, {key, 1}); };
  if (is_among(config.text("decoder_block"), {"qwen3_moe", "qwen3_5", "gpt_oss", "deepseek"}))
    checked_size(size("num_experts"), 2, kMostMaxtextExperts, kShapeSource);
  NamedSize width = {"base_mlp_dim", layer.mlp_width};
  if (config.integer("num_experts") > 1 && config.integer("base_moe_mlp_dim") > 0)
    width = {"base_moe_mlp_dim",
             config.integer("base_moe_mlp_dim") * (layer.mlp_width / config.integer("base_mlp_dim"))};
  ExpertSpec experts = checked_experts(family,
                                       {size("num_experts"), size("num_experts_per_tok"), width,
                                        groups("n_routing_groups"), groups("topk_routing_group")},
                                       kShapeSource);
  if (experts.count == 1) return;
  experts.scale = maxtext_positive(config, "routed_scaling_factor");
  (experts.sigmoid_scores ? experts.choice_bias : experts.router_bias) = config.flag("routed_bias");
  layer.experts = experts;
  if (experts.own_norms) return;  // the shared expert is the dense MLP, at its own width
  layer.mlp_width =
      checked_size({"shared_experts times their width", config.integer("shared_experts") * experts.width}, 0,
                   kWidestMlp, kShapeSource);
}

void apply_maxtext_yarn(const Config& config, Rope& rope) {
  if (rope.theta <= 1) throw InputError("rope_type=yarn needs rope_max_timescale above rope_min_timescale");
  const float factor = maxtext_positive(config, "rope_factor");
  rope.original_context =
      checked_size(maxtext_size(config, "original_max_position_embeddings"), 2, kMostPositions, kShapeSource);
  apply_yarn_scaling(rope, {factor, maxtext_positive(config, "beta_fast"),
                            maxtext_positive(config, "beta_slow"), config.flag("rope_truncate")});
  if (config.flag("rope_attention_scaling")) rope.amplitude = yarn_amplitude(factor);
}

Rope maxtext_rope(const Config& config, const Family& family, const LayerSpec& layer) {
  const bool is_local = family.window_theta > 0 && layer.attention.window > 0;
  const NamedSize timescale =
      maxtext_size_or(config, is_local ? "local_rope_max_timescale" : "global_rope_max_timescale",
                      maxtext_size(config, "rope_max_timescale"));
  const auto shortest = static_cast<float>(config.integer("rope_min_timescale"));
  const float slowdown = is_local ? 1 : maxtext_positive(config, "rope_linear_scaling_factor");
  const int head =
      layer.mixer == Mixer::latent_attention ? layer.latent.rotary_dim : layer.attention.head_dim;
  const auto channels = static_cast<int>(head * config.number("partial_rotary_factor"));
  if (layer.mixer == Mixer::latent_attention && head % 2 != 0)
    throw InputError("qk_rope_head_dim={} must be even, as RoPE turns pairs", head);
  if (channels != head && (channels == 0 || channels % 2 != 0)) {
    throw InputError(
        "partial_rotary_factor={} turns {} channels of head_dim={}; that must be even and above 0",
        config.text("partial_rotary_factor"), channels, head);
  }
  Rope rope =
      plain_rope(channels, static_cast<float>(timescale.value) / shortest, shortest * slowdown, kShapeSource);
  if (family.name == "gemma4") {
    const auto turned =
        static_cast<int>(head * config.number(is_local ? "local_rope_proportion" : "global_rope_proportion"));
    std::fill(rope.frequencies.begin() + turned / 2, rope.frequencies.end(), 0.0F);
  }
  const bool is_llama31 =
      config.text("model_name").starts_with("llama3.1") || config.text("rope_type") == "llama3.1";
  if (is_llama31 && config.flag("rope_use_scale")) apply_llama3_scaling(rope, {});
  if (config.text("rope_type") == "yarn" && !is_local) apply_maxtext_yarn(config, rope);
  return rope;
}

void set_maxtext_layers(const Config& config, const Family& family, Architecture& model) {
  const int dense_layers =
      checked_size(maxtext_size(config, "first_num_dense_layers"), 0, model.depth(), kShapeSource);
  for (int index = 0; index < model.depth(); ++index) {
    LayerSpec& layer = model.layers[index];
    const bool is_full = has_full_attention(config, family, index);
    if (!is_full && family.mixer == Mixer::delta_rule) {
      set_maxtext_recurrence(config, family, layer);
    } else {
      set_maxtext_attention(config, family, is_full, layer);
      if (!family.like_gpt) layer.attention.rope = add_rope(model, maxtext_rope(config, family, layer));
    }
    layer.post_mixer_norm = !layer.pre_norms || config.flag("use_post_attn_norm");
    layer.post_mlp_norm = !layer.pre_norms || config.flag("use_post_ffw_norm");
    layer.mlp_bias = family.like_gpt || config.flag("mlp_bias");
    if (index >= dense_layers) set_maxtext_experts(config, family, layer);
  }
  share_caches(maxtext_size(config, "num_kv_shared_layers"), kShapeSource, model);
  for (LayerSpec& layer : model.layers) {
    if (config.flag("use_double_wide_mlp") && !layer.owns_cache()) layer.mlp_width *= 2;
  }
}

}  // namespace

void set_maxtext_mlp(const Config& config, Architecture& model) {
  std::vector<std::string> names = config.list("mlp_activations");
  const size_t matrices = names.size();
  std::erase(names, "linear");
  const std::string name = names.size() == 1 && matrices <= 2 ? names.front() : "";
  if (name != "silu" && name != "swish" && name != "gelu" && name != "relu") {
    throw InputError(
        "mlp_activations={} is not supported; give silu, gelu or relu, alone or followed by linear",
        config.text("mlp_activations"));
  }
  model.gated_mlp = matrices == 2;
  model.activation = name == "gelu"   ? Activation::gelu_tanh
                     : name == "relu" ? Activation::relu
                                      : Activation::silu;
}

Architecture maxtext_architecture(const Config& config) {
  const std::string block = config.text("decoder_block");
  refuse_unbuilt_shape(config, block);
  note_idle_shape_keys(config, block);
  const Family& family = maxtext_family(config);
  Architecture model = family_architecture(family, maxtext_shape(config), kShapeSource);
  if (family.clamps_swiglu) {
    model.swiglu_limit = maxtext_positive(config, "mlp_activations_limit");
  } else {
    set_maxtext_mlp(config, model);
  }
  model.norm_epsilon = maxtext_positive(config, "normalization_layer_epsilon");
  model.learned_positions = static_cast<int>(std::max<int64_t>(config.integer("trainable_position_size"), 0));
  model.side_width =
      checked_size(maxtext_size(config, "hidden_size_per_layer_input"), 0, kLargestHead, kShapeSource);
  model.logit_cap = static_cast<float>(config.number("final_logits_soft_cap"));
  set_maxtext_layers(config, family, model);

  // MaxText folds Gemma's embedding scale into the table, so a tied output has it too until it is normalized.
  model.tied_output = config.flag("logits_via_embedding");
  if (model.tied_output) {
    const float root =
        config.flag("normalize_embedding_logits") ? std::sqrt(static_cast<float>(model.width)) : 1;
    model.logit_scale = model.embedding_scale / root;
  }
  return model;
}

}  // namespace stridewise
