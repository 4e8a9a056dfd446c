#include "model/contradictions.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "model/maxtext_shape.h"

namespace stridewise {
namespace {

/// What the files say of one key, as a number.
struct FileValue {
  std::string_view key;
  double value = 0;
  bool tells_presets_apart = false;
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

bool is_near(double first, double second, double tolerance) {
  return std::abs(first - second) <= tolerance * std::abs(second);
}

void reject_other_numbers(const Config& config, const Architecture& model, std::string_view name) {
  for (const FileValue& file : file_values(model)) {
    const std::string text = config.text(file.key);
    const double asked = text == "True" ? 1 : std::strtod(text.c_str(), nullptr);
    if (asked < 0) continue;  // MaxText's "not set"
    if (config.demanded(file.key) && !is_near(asked, file.value, 1e-7)) {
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

/// Families that differ only in what other keys say count as one.
std::string block_kind(const std::string& family) {
  if (family.starts_with("llama") || family == "mistral" || family == "mixtral") return "llama";
  return family == "gpt2" ? "gpt3" : family;
}

bool has_asked_mlp(const Config& config, const Architecture& model) {
  Architecture asked;
  set_maxtext_mlp(config, asked);
  const Activation activation =
      model.activation == Activation::gelu_erf ? Activation::gelu_tanh : model.activation;
  return asked.gated_mlp == model.gated_mlp && asked.activation == activation;
}

}  // namespace

void reject_contradictions(const Config& config, const Architecture& architecture, std::string_view name) {
  reject_other_numbers(config, architecture, name);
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
  if (config.demanded("rope_type") &&
      (config.text("rope_type") == "llama3.1") != main_rope(architecture).llama3) {
    reject("rope_type", "another scaling of RoPE");
  }
  if (config.demanded("rope_use_scale") && !config.flag("rope_use_scale") && main_rope(architecture).llama3) {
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
