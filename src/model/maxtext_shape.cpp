#include "model/maxtext_shape.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "base/error.h"
#include "model/rope.h"
#include "model/stated_shape.h"

namespace stridewise {
namespace {

constexpr std::string_view kShapeSource = "the model's shape";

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

void set_maxtext_experts(const Config& config, const Family& family, LayerSpec& layer) {
  const auto plain = [&](std::string_view key) { return NamedSize{key, config.integer(key)}; };
  NamedSize width = {"base_mlp_dim", layer.mlp_width};
  if (config.integer("num_experts") > 1 && config.integer("base_moe_mlp_dim") > 0)
    width = {"base_moe_mlp_dim",
             config.integer("base_moe_mlp_dim") * (layer.mlp_width / config.integer("base_mlp_dim"))};
  const ExpertSpec experts =
      checked_experts(family, {plain("num_experts"), plain("num_experts_per_tok"), width}, kShapeSource);
  if (experts.count == 1) return;
  layer.experts = experts;
  layer.mlp_width = 0;
}

void set_maxtext_rope(const Config& config, Architecture& model) {
  const auto shortest = static_cast<float>(config.integer("rope_min_timescale"));
  const auto longest = static_cast<float>(config.integer("rope_max_timescale"));
  Rope rope = plain_rope(model.layers.front().attention.head_dim, longest / shortest, shortest, kShapeSource);
  const bool is_llama31 =
      config.text("model_name").starts_with("llama3.1") || config.text("rope_type") == "llama3.1";
  if (is_llama31 && config.flag("rope_use_scale")) apply_llama3_scaling(rope, {});
  for (LayerSpec& layer : model.layers) layer.attention.rope = add_rope(model, rope);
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
  const Family& family = *find_family(block == "llama2" ? "llama" : block);
  Architecture model = family_architecture(family, maxtext_shape(config), kShapeSource);
  set_maxtext_mlp(config, model);
  model.norm_epsilon = checked_positive("normalization_layer_epsilon",
                                        config.number("normalization_layer_epsilon"), kShapeSource);
  if (block != "gpt3") set_maxtext_rope(config, model);
  model.learned_positions = static_cast<int>(std::max<int64_t>(config.integer("trainable_position_size"), 0));

  model.logit_cap = static_cast<float>(config.number("final_logits_soft_cap"));
  const int window = checked_size({"sliding_window_size", config.integer("sliding_window_size")}, 0,
                                  kMostPositions, kShapeSource);
  for (int index = 0; index < model.depth(); ++index) {
    LayerSpec& layer = model.layers[index];
    AttentionSpec& attention = layer.attention;
    attention.qk_norm = config.flag("use_qk_norm") ? HeadNorm::each_head : HeadNorm::none;
    attention.qkv_bias = block == "gpt3" || config.flag("attention_bias");
    attention.cap = static_cast<float>(config.number("attn_logits_soft_cap"));
    attention.window = is_full_in_pattern(index, family.full_every) ? 0 : window;
    if (config.text("model_name").starts_with("gemma2-27b"))
      attention.query_scale = inverse_root(model.width / attention.query_heads);
    layer.post_mixer_norm = config.flag("use_post_attn_norm");
    layer.post_mlp_norm = config.flag("use_post_ffw_norm");
    set_maxtext_experts(config, family, layer);
  }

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
