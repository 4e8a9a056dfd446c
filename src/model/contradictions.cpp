#include "model/contradictions.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/part_keys.h"
#include "config/values.h"
#include "model/maxtext_shape.h"

namespace stridewise {
namespace {

/// What the files say of one key, as a number.
struct FileValue {
  std::string_view key;
  double value = 0;
  bool tells_presets_apart = false;
  double tolerance = 1e-7;
};

// That of the layers with full attention, which come after windowed ones.
Rope main_rope(const Architecture& model) { return model.ropes.empty() ? Rope() : model.ropes.back(); }

std::vector<FileValue> file_values(const Architecture& model) {
  const auto of = [](auto value) { return static_cast<double>(value); };
  // MaxText's keys describe the first layer with attention, and the experts of the last.
  const LayerSpec& layer =
      *std::find_if(model.layers.begin(), model.layers.end() - 1, std::not_fn(&LayerSpec::is_recurrent));
  const AttentionSpec& attention = layer.attention;
  const ExpertSpec& experts = model.layers.back().experts;
  const bool is_latent = layer.mixer == Mixer::latent_attention;
  const int mlp_width = model.layers.front().mlp_width;
  return {
      {"base_emb_dim", of(model.width), true},
      {"base_num_decoder_layers", of(model.depth()) / (model.family == "gemma2" ? 2 : 1), true},
      {"base_num_query_heads", of(attention.query_heads), true},
      {"base_num_kv_heads", of(is_latent ? attention.query_heads : attention.kv_heads), true},
      {"head_dim", of(is_latent ? layer.latent.value_dim : attention.head_dim), true},
      {"base_mlp_dim", of(mlp_width > 0 ? mlp_width : experts.width), true},
      {"vocab_size", of(model.vocab), true},
      {"num_experts", of(std::max(experts.count, 1)), true},
      {"num_experts_per_tok", of(std::max(experts.chosen, 1))},
      {"base_moe_mlp_dim", of(experts.count > 0 ? experts.width : mlp_width)},
      {"global_parameter_scale", 1},
      {"rope_min_timescale", 1},
      {"rope_max_timescale", of(main_rope(model).theta)},
      {"normalization_layer_epsilon", of(model.norm_epsilon)},
      {"logits_via_embedding", of(model.tied_output)},
      {"trainable_position_size", of(model.learned_positions)},
      {"use_qk_norm", of(attention.qk_norm != HeadNorm::none)},
      {"attention_bias", of(attention.qkv_bias)},
      {"use_post_attn_norm", of(layer.post_mixer_norm)},
      {"use_post_ffw_norm", of(layer.post_mlp_norm)},
      {"sliding_window_size", of(model.most([](const LayerSpec& each) { return each.attention.window; }))},
      {"attn_logits_soft_cap", of(attention.cap)},
      {"final_logits_soft_cap", of(model.logit_cap)},
  };
}

/// The share of a head's channels that RoPE turns.
double turned_share(const Architecture& model, const LayerSpec& layer) {
  if (layer.attention.rope < 0 || layer.mixer == Mixer::latent_attention) return 1;
  const Rope& rope = model.ropes[layer.attention.rope];
  const auto resting = static_cast<int>(std::ranges::count(rope.frequencies, 0.0F));
  return 2.0 * (rope.pairs() - resting) / layer.attention.head_dim;
}

bool is_yarn(const Rope& rope) { return rope.original_context > 0 && rope.long_frequencies.empty(); }

bool is_near(double first, double second, double tolerance) {
  return std::abs(first - second) <= tolerance * std::abs(second);
}

/// What a Rope shows of YaRN's settings. Its longest waves are slowed by the whole factor, if they are slowed
/// alike.
std::vector<FileValue> yarn_file_values(const Rope& rope) {
  if (!is_yarn(rope)) return {};
  std::vector<FileValue> values = {
      {"original_max_position_embeddings", static_cast<double>(rope.original_context)},
      {"rope_attention_scaling", rope.amplitude != 1 ? 1.0 : 0.0}};
  const auto slowdown = [&](int pair) {
    return std::pow(double{rope.theta}, -1.0 * pair / rope.pairs()) / rope.frequencies[pair];
  };
  const int last = rope.pairs() - 1;
  if (last > 0 && slowdown(last) > 1.001 && is_near(slowdown(last - 1), slowdown(last), 1e-5))
    values.push_back({.key = "rope_factor", .value = slowdown(last), .tolerance = 1e-5});
  return values;
}

/// The same for the keys of the newer blocks.
std::vector<FileValue> newer_file_values(const Architecture& model) {
  const auto of = [](auto value) { return static_cast<double>(value); };
  const auto count = [&](const auto& test) { return of(std::ranges::count_if(model.layers, test)); };
  const auto theta = [&](const LayerSpec& layer) {
    return layer.attention.rope < 0 ? 0 : of(model.ropes[layer.attention.rope].theta);
  };
  const LayerSpec& first = model.layers.front();
  const LayerSpec& last = model.layers.back();
  const auto full = std::find_if(model.layers.begin(), model.layers.end() - 1,
                                 [](const LayerSpec& layer) { return layer.reach() == 0; });
  const ExpertSpec& experts = last.experts;
  const Rope rope = main_rope(model);
  const int shared_width = experts.own_norms || experts.gates_dense ? last.mlp_width : experts.width;
  std::vector<FileValue> values = {
      {"inhomogeneous_layer_cycle_interval", of(full - model.layers.begin() + 1)},
      {"shared_experts", experts.count > 0 ? of(last.mlp_width) / std::max(shared_width, 1) : 0},
      {"routed_bias", of(experts.router_bias || experts.choice_bias)},
      {"first_num_dense_layers",
       experts.count > 0 ? count([](const LayerSpec& layer) { return layer.experts.count == 0; }) : 0, true},
      {"routed_scaling_factor", of(experts.scale)},
      {"n_routing_groups", of(experts.groups)},
      {"topk_routing_group", of(experts.chosen_groups)},
      {"q_lora_rank", of(first.latent.query_rank), true},
      {"partial_rotary_factor", turned_share(model, *full)},
      {"use_mrope", of(first.mixer == Mixer::delta_rule)},
      {"attention_sink", of(first.attention.sinks)},
      {"mlp_bias", of(first.mlp_bias)},
      {"mlp_activations_limit", of(model.swiglu_limit)},
      {"rope_linear_scaling_factor",
       rope.pairs() > 0 && rope.frequencies[0] > 0 ? 1 / of(rope.frequencies[0]) : 1},
      {"local_rope_max_timescale", theta(first)},
      {"global_rope_max_timescale", theta(*full)},
      {"local_rope_proportion", turned_share(model, first)},
      {"global_rope_proportion", turned_share(model, *full)},
      {"global_head_dim", of(full->attention.head_dim), true},
      {"global_num_kv_heads", of(full->attention.kv_heads), true},
      {"v_norm_with_scale", of(!first.attention.value_norm)},
      {"share_kv_projections", of(full->attention.values_from_keys)},
      {"num_kv_shared_layers", count([](const LayerSpec& layer) { return layer.attention.cache_owner >= 0; }),
       true},
      {"use_double_wide_mlp", of(last.attention.cache_owner >= 0 && last.mlp_width > first.mlp_width)},
      {"hidden_size_per_layer_input", of(model.side_width), true},
      {"vocab_size_per_layer_input", of(model.side_width > 0 ? model.vocab : 0)},
  };
  if (first.mixer == Mixer::latent_attention) {
    values.insert(values.end(), {{"kv_lora_rank", of(first.latent.rank), true},
                                 {"qk_nope_head_dim", of(first.latent.plain_dim), true},
                                 {"qk_rope_head_dim", of(first.latent.rotary_dim), true},
                                 {"v_head_dim", of(first.latent.value_dim), true}});
  }
  if (first.mixer == Mixer::delta_rule) {
    values.insert(values.end(), {{"gdn_conv_kernel_dim", of(first.taps), true},
                                 {"gdn_num_key_heads", of(first.delta.key_heads), true},
                                 {"gdn_num_value_heads", of(first.delta.value_heads), true},
                                 {"gdn_key_head_dim", of(first.delta.key_dim), true},
                                 {"gdn_value_head_dim", of(first.delta.value_dim), true}});
  }
  std::ranges::copy(yarn_file_values(rope), std::back_inserter(values));
  return values;
}

void reject_other_numbers(const Config& config, const std::vector<FileValue>& values, std::string_view name) {
  for (const FileValue& file : values) {
    const std::string text = config.text(file.key);
    const double asked = text == "True" ? 1 : std::strtod(text.c_str(), nullptr);
    if (asked < 0) continue;  // MaxText's "not set"
    if (config.demanded(file.key) && !is_near(asked, file.value, file.tolerance)) {
      throw InputError("{}={} contradicts {}, whose files say {:g}; leave the key out", file.key, text, name,
                       file.value);
    }
    // Presets pad the vocabulary, and fine-tuned models add to it.
    if (file.tells_presets_apart && config.demanded("model_name") &&
        config.origin(file.key) == Origin::preset &&
        !is_near(asked, file.value, file.key == "vocab_size" ? 0.05 : 0)) {
      throw InputError(
          "model_name={} contradicts {}: the preset has {}={} and the files say {:g}; leave model_name out",
          config.text("model_name"), name, file.key, text, file.value);
    }
  }
}

/// Scripts pass the newer blocks' keys at their defaults whatever the model, so a default is no demand. Nor
/// can every key be checked: an Architecture holds YaRN's frequencies, and only some of its settings show in
/// them.
void check_newer_keys(const Config& config, const Architecture& model, std::string_view name) {
  std::vector<FileValue> values = newer_file_values(model);
  std::erase_if(values, [&](const FileValue& file) {
    if (!config.demanded(file.key)) return false;
    const std::string text = config.text(file.key);
    return text == find_key(file.key)->default_value ||
           (is_part_key(file.key) && (text == kNone || text.starts_with('-')));
  });
  reject_other_numbers(config, values, name);
  std::vector<std::string> unchecked = config.demanded_keys();
  std::erase_if(unchecked, [&](const std::string& key) {
    return !find_key(key)->is_later || find_key(key)->use != KeyUse::shape || key == "routed_score_func" ||
           std::ranges::count(values, key, &FileValue::key) > 0;
  });
  if (!unchecked.empty()) note("recorded, with no effect on {}: {}", name, join(unchecked, ", "));
}

/// Families that differ only in what other keys say count as one.
std::string block_kind(const std::string& family) {
  if (family.starts_with("llama") || family == "mistral" || family == "mixtral") return "llama";
  if (family.starts_with("qwen3_5")) return "qwen3_5";
  if (family.starts_with("gemma4")) return "gemma4";
  if (family.starts_with("deepseek")) return "deepseek";
  return family == "gpt2" ? "gpt3" : family;
}

bool has_asked_mlp(const Config& config, const Architecture& model) {
  const bool asks_for_clamped = join(config.list("mlp_activations"), ",") == "sigmoid,linear";
  if (model.swiglu_limit > 0) return asks_for_clamped;
  Architecture asked;
  set_maxtext_mlp(config, asked);
  const Activation activation =
      model.activation == Activation::gelu_erf ? Activation::gelu_tanh : model.activation;
  return asked.gated_mlp == model.gated_mlp && asked.activation == activation;
}

}  // namespace

void reject_contradictions(const Config& config, const Architecture& architecture, std::string_view name) {
  reject_other_numbers(config, file_values(architecture), name);
  const auto reject = [&](std::string_view key, std::string_view what) {
    throw InputError("{}={} contradicts {}, whose files describe {}; leave the key out", key,
                     config.text(key), name, what);
  };
  if (block_kind(config.text("decoder_block")) != block_kind(architecture.family)) {
    const std::string what = fmt::format("a {} model", architecture.family);
    if (config.demanded("decoder_block")) reject("decoder_block", what);
    if (config.demanded("model_name") && config.origin("decoder_block") == Origin::preset)
      reject("model_name", what);
  }
  check_newer_keys(config, architecture, name);
  const Rope rope = main_rope(architecture);
  if (config.demanded("rope_type") && config.text("rope_type") != (rope.llama3     ? "llama3.1"
                                                                   : is_yarn(rope) ? "yarn"
                                                                                   : "default"))
    reject("rope_type", "another scaling of RoPE");
  if (config.demanded("attention_type") && (config.text("attention_type") == "mla") !=
                                               (architecture.layers.front().mixer == Mixer::latent_attention))
    reject("attention_type", "another kind of attention");
  if (config.demanded("routed_score_func") && !config.text("routed_score_func").empty() &&
      !architecture.layers.back().experts.sigmoid_scores)
    reject("routed_score_func", "no such router");
  if (config.demanded("rope_use_scale") && !config.flag("rope_use_scale") && rope.llama3) {
    reject("rope_use_scale", "Llama 3.1's scaling");
  }
  if (config.demanded("mlp_activations") && !has_asked_mlp(config, architecture))
    reject("mlp_activations", "another MLP");
  constexpr std::string_view kNormalize = "normalize_embedding_logits";
  if (config.demanded(kNormalize) && architecture.tied_output &&
      config.flag(kNormalize) != architecture.family.starts_with("gemma")) {
    reject(kNormalize, "another scale for the logits");
  }
}

}  // namespace stridewise
