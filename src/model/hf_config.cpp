#include "model/hf_config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_table.h"
#include "model/diagnosis.h"
#include "model/families.h"
#include "model/rope.h"

namespace stridewise {
namespace {

/// transformers' defaults for absent keys, where they are not those of kCommonDefaults.
constexpr std::string_view kFamilyDefaults = R"({
  "llama": {"intermediate_size": 11008, "max_position_embeddings": 2048},
  "mistral": {"num_key_value_heads": 8, "sliding_window": 4096},
  "mixtral": {"num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_local_experts": 8,
              "num_experts_per_tok": 2},
  "qwen2": {"vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32,
            "max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28},
  "qwen3": {"vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32, "head_dim": 128,
            "max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28},
  "gemma": {"vocab_size": 256000, "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28,
            "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256,
            "hidden_act": "gelu_pytorch_tanh", "max_position_embeddings": 8192, "tie_word_embeddings": true},
  "gemma2": {"vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
             "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
             "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 8192,
             "tie_word_embeddings": true, "query_pre_attn_scalar": 256, "sliding_window": 4096,
             "final_logit_softcapping": 30, "attn_logit_softcapping": 50},
  "gpt2": {"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
           "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "scale_attn_weights": true,
           "tie_word_embeddings": true}
})";

constexpr std::string_view kCommonDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
  "rope_theta": 1e4
})";

/// Fields whose arithmetic is not built, each with the value that turns it off.
constexpr std::string_view kUnbuiltFields = R"({
  "quantization_config": {}, "quantization": {}, "compression_config": {}, "partial_rotary_factor": 1,
  "use_bidirectional_attention": false, "is_causal": true, "add_cross_attention": false,
  "is_encoder_decoder": false, "scale_attn_by_inverse_layer_idx": false, "pruned_heads": {},
  "attention_chunk_size": 0, "per_layer_config": {}
})";

/// Fields that change no logit: names, ids, the tokenizer's and training's settings, and how transformers
/// runs.
bool leaves_logits_alone(std::string_view key) {
  static const std::vector<std::string> names = split(
      "architectures use_cache pretraining_tp n_ctx is_llama_config label2id id2label problem_type "
      "task_specific_params reorder_and_upcast_attn gradient_checkpointing return_dict torchscript "
      "torch_dtype "
      "tokenizer tokenizer_class router_aux_loss_coef router_jitter_noise sliding_window_size "
      "max_window_layers "
      "sliding_window hidden_act name_or_path is_decoder finetuning_task chunk_size_feed_forward "
      "use_bfloat16 use_sliding_window use_mrope use_flash_attn num_local_experts rope_theta "
      "max_sequence_length n_embd n_head n_layer n_positions "
      // Defaults for generation, which transformers 4 wrote here.
      "max_length min_length do_sample temperature top_k top_p typical_p num_beams num_beam_groups "
      "diversity_penalty repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size "
      "num_return_sequences early_stopping bad_words_ids suppress_tokens begin_suppress_tokens",
      ' ');
  const auto starts = [&](const char* start) { return key.starts_with(start); };
  const auto ends = [&](const char* end) { return key.ends_with(end); };
  return std::ranges::count(names, key) > 0 ||
         std::ranges::any_of(std::array{"_", "output_", "summary_", "transformers", "unsloth", "base_model_"},
                             starts) ||
         std::ranges::any_of(
             std::array{"_token_id", "dropout", "_pdrop", "initializer_range", "_implementation", "_version"},
             ends);
}

/// Typed access to a JSON object. A null counts as absent. It remembers which fields were looked at.
class HfFields {
 public:
  HfFields(Json object, std::string source) : object_(std::move(object)), source_(std::move(source)) {}

  const std::string& source() const { return source_; }
  bool has(std::string_view key) const { return !value(key).is_null(); }

  const Json& value(std::string_view key) const {
    looked_at_.emplace(key);
    return field_of(object_, key);
  }

  NamedSize size(std::string_view key) const {
    const double number = value(key).is_number() ? value(key).get<double>() : 0.5;
    if (number != std::floor(number) || std::abs(number) > 1e15) mistyped(key, "a whole number");
    return {key, static_cast<int64_t>(number)};
  }
  NamedSize size_or(std::string_view key, int64_t absent) const {
    return has(key) ? size(key) : NamedSize{key, absent};
  }
  int positions(std::string_view key) const {
    return checked_size(size_or(key, 0), 0, kMostPositions, source_);
  }

  float positive(std::string_view key) const {
    if (!value(key).is_number()) mistyped(key, "a number");
    return checked_positive(key, value(key).get<double>(), source_);
  }
  float positive_or(std::string_view key, float absent) const { return has(key) ? positive(key) : absent; }

  bool flag(std::string_view key) const {
    if (has(key) && !value(key).is_boolean()) mistyped(key, "true or false");
    return value(key) == true;
  }

  std::string text(std::string_view key) const {
    if (!value(key).is_string()) mistyped(key, "a string");
    return value(key).get<std::string>();
  }

  /// Names those that were never looked at and switch something on or off: the model's own code may use them.
  void warn_of_unread_fields() const {
    std::vector<std::string> names;
    for (const auto& item : object_.items()) {
      const Json& value = item.value();
      if (!looked_at_.contains(item.key()) && !leaves_logits_alone(item.key()) && !value.empty() &&
          (value != false || item.key().starts_with("use_")))
        names.push_back(printable(item.key()));
    }
    if (names.empty()) return;
    warn("{}: not used here, so the output differs if the model needs it: {:.500}", source_,
         join(names, ", "));
  }

  [[noreturn]] void mistyped(std::string_view key, std::string_view wanted) const {
    throw InputError("{}: {} is {}; it must be {}", source_, key, has(key) ? shown(key) : "not set", wanted);
  }
  [[noreturn]] void refuse(std::string_view key, std::string_view remedy) const {
    throw InputError("{}: {} = {} is not supported; {}", source_, key, shown(key), remedy);
  }

 private:
  std::string shown(std::string_view key) const {
    const std::string json = dump_json(value(key));
    return json.size() > 80 ? json.substr(0, 80) + "..." : json;
  }

  Json object_;
  std::string source_;
  mutable std::set<std::string> looked_at_;
};

HfFields fields_with_defaults(const fs::path& path) {
  reject_stand_in(path);
  const Json stated = read_json(path, kLargestJsonSettings);
  if (!stated.is_object() || !stated.contains("model_type")) {
    throw InputError("{} has no model_type; use the config.json that transformers saves with the model",
                     path.string());
  }
  const HfFields file(stated, path.string());
  const Json families = parse_json(kFamilyDefaults, "the defaults");
  const std::string family = file.text("model_type");
  if (!families.contains(family)) {
    file.refuse("model_type", "use a llama, mistral, mixtral, qwen2, qwen3, gemma, gemma2 or gpt2 model");
  }
  Json merged = family == "gpt2" ? Json::object() : parse_json(kCommonDefaults, "the defaults");
  merged.update(families[family]);
  merged.update(stated);
  return {std::move(merged), path.string()};
}

void refuse_unbuilt_fields(const HfFields& fields) {
  const Json unbuilt = parse_json(kUnbuiltFields, "the unbuilt fields");
  for (const auto& [key, off] : unbuilt.items()) {
    if (!fields.has(key) || fields.value(key) == off) continue;
    fields.refuse(key, key.starts_with("quantization")
                           ? "use the unquantized model with quantization=int8 or int4, or a GGUF file"
                           : "use a model without it");
  }
}

Activation hf_activation(const HfFields& fields, std::string_view key) {
  const std::string name = fields.text(key);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "gelu" || name == "gelu_python") return Activation::gelu_erf;
  for (const char* tanh_form :
       {"gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"}) {
    if (name == tanh_form) return Activation::gelu_tanh;
  }
  fields.refuse(key, "the activations are silu, relu, gelu and gelu's tanh forms");
}

/// transformers 4 has rope_theta and rope_scaling; 5 has both in rope_parameters.
void set_hf_rope(const HfFields& fields, Architecture& model) {
  const std::string_view key = fields.value("rope_scaling").empty() ? "rope_parameters" : "rope_scaling";
  const Json& stated = fields.value(key);
  if (fields.has(key) && !stated.is_object()) fields.mistyped(key, "an object");
  if (std::ranges::any_of(stated, [](const Json& value) { return value.is_object(); })) {
    fields.refuse(key, "all layers must share one RoPE");
  }
  const HfFields rope(stated, fmt::format("{}: {}", fields.source(), key));
  refuse_unbuilt_fields(rope);

  const std::string_view type_key = rope.has("rope_type") ? "rope_type" : "type";
  if (!rope.has(type_key) && rope.has("factor")) rope.mistyped("rope_type", "linear or llama3");
  const std::string type = rope.has(type_key) ? rope.text(type_key) : "default";
  if (type != "default" && type != "linear" && type != "llama3") {
    rope.refuse(type_key, "the types are default, linear and llama3");
  }
  const HfFields parameters(fields.value("rope_parameters"), fields.source());
  const HfFields& theta_holder = rope.has("rope_theta")         ? rope
                                 : parameters.has("rope_theta") ? parameters
                                                                : fields;
  set_rope(model, theta_holder.positive("rope_theta"), type == "linear" ? rope.positive("factor") : 1,
           fields.source());
  if (type == "llama3") {
    constexpr std::string_view kOriginal = "original_max_position_embeddings";
    const float original =
        fields.positive_or(kOriginal, rope.positive_or(kOriginal, static_cast<float>(model.trained_context)));
    apply_llama3_scaling(model, {rope.positive("factor"), rope.positive("low_freq_factor"),
                                 rope.positive("high_freq_factor"), original});
  }
  rope.has("type");  // the older name, which files repeat beside the newer
  rope.warn_of_unread_fields();
}

std::vector<int> listed_windows(const HfFields& fields, int layers, int window) {
  const Json& types = fields.value("layer_types");
  if (!types.is_array() || std::cmp_not_equal(types.size(), layers)) {
    fields.mistyped("layer_types", fmt::format("a list with an entry for each of the {} layers", layers));
  }
  std::vector<int> windows;
  for (const Json& type : types) {
    const bool slides = type == "sliding_attention";
    if (!slides && type != "full_attention") {
      throw InputError(
          "{}: layer_types has {}, which is not supported; the types are full_attention and "
          "sliding_attention",
          fields.source(), dump_json(type));
    }
    if (slides && window == 0)
      fields.refuse("layer_types", "sliding_attention needs a sliding_window that is on");
    windows.push_back(slides ? window : 0);
  }
  return windows;
}

std::vector<int> hf_windows(const HfFields& fields, const Architecture& model) {
  const bool is_qwen = model.family.starts_with("qwen");
  if (is_qwen && !fields.flag("use_sliding_window") && !fields.has("layer_types")) return {};
  const int window = is_qwen && !fields.flag("use_sliding_window") ? 0 : fields.positions("sliding_window");
  if (model.family == "llama" || model.family == "gemma") {
    if (window > 0 && window < model.trained_context) {
      fields.refuse("sliding_window", fmt::format("{} has no window: remove the field", model.family));
    }
    return {};
  }
  std::vector<int> windows(model.layers, window);
  if (fields.has("layer_types")) {
    windows = listed_windows(fields, model.layers, window);
  } else if (model.family == "gemma2") {
    windows = alternating_windows(model.layers, window);
  } else if (is_qwen) {
    std::fill_n(windows.begin(), std::min(fields.positions("max_window_layers"), model.layers), 0);
  }
  if (std::ranges::all_of(windows, [](int size) { return size == 0; })) windows.clear();
  return windows;
}

Architecture hf_gpt2(const HfFields& fields) {
  // transformers also takes the names that the other families use.
  const auto either = [&](std::string_view alias, std::string_view key) {
    return fields.size(fields.has(alias) ? alias : key);
  };
  const NamedSize width = either("hidden_size", "n_embd");
  const NamedSize heads = either("num_attention_heads", "n_head");
  Architecture model = family_architecture("gpt2",
                                           {.layers = either("num_hidden_layers", "n_layer"),
                                            .width = width,
                                            .query_heads = heads,
                                            .kv_heads = heads,
                                            .head_dim = {"head_dim", 0},
                                            .mlp_width = fields.size_or("n_inner", 4 * width.value),
                                            .vocab = fields.size("vocab_size")},
                                           fields.source());
  model.learned_positions = model.trained_context =
      checked_size(either("max_position_embeddings", "n_positions"), 1, kMostPositions, fields.source());
  model.norm_epsilon = fields.positive("layer_norm_epsilon");
  model.activation = hf_activation(fields, "activation_function");
  if (!fields.flag("scale_attn_weights")) model.query_scale = 1;
  return model;
}

Architecture hf_rotary_model(const HfFields& fields, const std::string& family) {
  const NamedSize heads = fields.size("num_attention_heads");
  StatedShape shape = {.layers = fields.size("num_hidden_layers"),
                       .width = fields.size("hidden_size"),
                       .query_heads = heads,
                       .kv_heads = fields.size_or("num_key_value_heads", heads.value),
                       .head_dim = fields.size_or("head_dim", 0),
                       .mlp_width = fields.size("intermediate_size"),
                       .vocab = fields.size("vocab_size")};
  if (family == "mixtral") {
    shape.experts = fields.size(fields.has("num_experts") ? "num_experts" : "num_local_experts");
    shape.experts_per_token = fields.size("num_experts_per_tok");
  }
  Architecture model = family_architecture(family, shape, fields.source());
  model.norm_epsilon = fields.positive("rms_norm_eps");
  model.trained_context = fields.positions("max_position_embeddings");
  set_hf_rope(fields, model);
  model.windows = hf_windows(fields, model);

  // The first Gemma releases say "gelu" and mean its tanh form.
  const bool first_gemma = family == "gemma" && fields.value("hidden_act") == "gelu";
  if (family.starts_with("gemma") && fields.has("hidden_activation")) {
    model.activation = hf_activation(fields, "hidden_activation");
  } else if (family != "gemma2" && !first_gemma) {
    model.activation = hf_activation(fields, "hidden_act");
  }
  if (family == "llama" || family == "qwen3" || family.starts_with("gemma")) {
    model.qkv_bias = model.attention_out_bias = fields.flag("attention_bias");
  }
  if (family == "llama") model.mlp_bias = fields.flag("mlp_bias");
  if (family == "gemma2") {
    model.query_scale = inverse_root(fields.positive("query_pre_attn_scalar"));
    model.attention_cap = fields.positive_or("attn_logit_softcapping", 0);
    model.logit_cap = fields.positive_or("final_logit_softcapping", 0);
    return model;
  }
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping", "query_pre_attn_scalar"}) {
    if (fields.has(key)) fields.refuse(key, "only gemma2 has it: remove the field");
  }
  return model;
}

}  // namespace

HfConfig read_hf_config(const fs::path& path) {
  const HfFields fields = fields_with_defaults(path);
  refuse_unbuilt_fields(fields);
  const std::string family = fields.text("model_type");
  HfConfig config = {family == "gpt2" ? hf_gpt2(fields) : hf_rotary_model(fields, family)};
  config.architecture.tied_output = fields.flag("tie_word_embeddings");

  const Json& type = fields.value(fields.has("dtype") ? "dtype" : "torch_dtype");
  if (type.is_string()) config.stated_type = float_type_named(type.get<std::string>());
  fields.warn_of_unread_fields();
  return config;
}

}  // namespace stridewise
