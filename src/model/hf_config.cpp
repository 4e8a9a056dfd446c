#include "model/hf_config.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "model/diagnosis.h"
#include "model/hf_layers.h"

namespace stridewise {
namespace {

/// transformers' defaults for absent keys, where the family has no others.
constexpr std::string_view kCommonDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
  "rope_theta": 1e4
})";

/// Fields whose arithmetic is not built, each with the value that turns it off.
constexpr std::string_view kUnbuiltFields = R"({
  "quantization": {}, "is_causal": true, "add_cross_attention": false, "is_encoder_decoder": false,
  "scale_attn_by_inverse_layer_idx": false, "pruned_heads": {}, "attention_chunk_size": 0
})";

const Family& hf_family(const HfFields& fields) {
  const std::string type = fields.text("model_type");
  const Family* family = find_family(type.substr(0, type.ends_with("_text") ? type.size() - 5 : type.size()));
  if (family != nullptr && !family->defaults.empty()) return *family;
  std::vector<std::string> names;
  for (const Family& known : families()) {
    if (!known.defaults.empty()) names.emplace_back(known.name);
  }
  fields.refuse("model_type", "the types are " + join(names, ", "));
}

// These models treat text as their text model alone does.
Json text_model_of(const HfFields& file, const Json& stated) {
  if (!file.has("text_config") || !is_among(file.text("model_type"), {"gemma3", "gemma4", "mistral3",
                                                                      "qwen3_5", "qwen3_5_moe", "lfm2_vl"}))
    return stated;
  if (!file.value("text_config").is_object()) file.mistyped("text_config", "an object");
  note("{} describes a model for more than text; only its text model is used", file.source());
  Json text = file.value("text_config");
  if (!text.contains("model_type")) text["model_type"] = file.value("model_type");
  for (const char* key : {"tie_word_embeddings", "quantization_config"}) {
    if (file.has(key)) text[key] = file.value(key);
  }
  const Json& type = file.value(file.first_of({"dtype", "torch_dtype"}));
  if (!type.is_null()) text["dtype"] = type;
  return text;
}

HfModel with_defaults(const Json& text, const std::string& source) {
  const Family& family = hf_family({text, source});
  Json merged = family.like_gpt ? Json::object() : parse_json(kCommonDefaults, "the defaults");
  merged.update(parse_json(family.defaults, "the defaults"));
  if (!field_of(text, "rope_scaling").empty()) {
    merged.erase("rope_parameters");
  } else if (text.contains("rope_theta") && field_of(merged, "rope_parameters").contains("rope_theta")) {
    merged["rope_parameters"].erase("rope_theta");
  }
  merged.update(text);
  return {family, {std::move(merged), source}};
}

void refuse_unbuilt_fields(const HfModel& stated) {
  const HfFields& fields = stated.fields;
  const Json unbuilt = parse_json(kUnbuiltFields, "the unbuilt fields");
  for (const auto& item : unbuilt.items()) fields.expect(item.key(), item.value());
  if (fields.value("use_bidirectional_attention") != "vision")
    fields.expect("use_bidirectional_attention", false);
  if (!stated.takes("global_head_dim")) fields.expect("per_layer_config", Json::object());
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping", "query_pre_attn_scalar"}) {
    if (fields.has(key) && !stated.takes(key))
      fields.refuse(key, fmt::format("{} does not have it: remove the field", stated.family.name));
  }
}

Activation hf_activation(const HfFields& fields, std::string_view key) {
  const std::string name = fields.text(key);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "relu") return Activation::relu;
  if (name == "gelu" || name == "gelu_python") return Activation::gelu_erf;
  if (is_among(name, {"gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"}))
    return Activation::gelu_tanh;
  fields.refuse(key, "the activations are silu, relu, gelu and gelu's tanh forms");
}

Architecture hf_gpt2(const HfModel& stated) {
  const HfFields& fields = stated.fields;
  // transformers also takes the names that the other families use.
  const auto either = [&](std::string_view alias, std::string_view key) {
    return fields.size(fields.first_of({alias, key}));
  };
  const NamedSize width = either("hidden_size", "n_embd");
  const NamedSize heads = either("num_attention_heads", "n_head");
  Architecture model = family_architecture(stated.family,
                                           {.layers = either("num_hidden_layers", "n_layer"),
                                            .width = width,
                                            .heads = {heads, heads, {"head_dim", 0}},
                                            .mlp_width = fields.size_or("n_inner", 4 * width.value),
                                            .vocab = fields.size("vocab_size")},
                                           fields.source());
  model.learned_positions = model.trained_context =
      checked_size(either("max_position_embeddings", "n_positions"), 1, kMostPositions, fields.source());
  model.norm_epsilon = fields.positive("layer_norm_epsilon");
  model.activation = hf_activation(fields, "activation_function");
  for (LayerSpec& layer : model.layers) {
    if (!fields.flag("scale_attn_weights")) layer.attention.query_scale = 1;
  }
  return model;
}

void set_hf_scales(const HfModel& stated, Architecture& model) {
  const HfFields& fields = stated.fields;
  model.logit_cap = fields.positive_or("final_logit_softcapping", 0);
  if (stated.family.clamps_swiglu) {
    model.swiglu_limit = fields.positive_or("swiglu_limit", model.swiglu_limit);
    model.swiglu_alpha = fields.positive_or("swiglu_alpha", model.swiglu_alpha);
  }
  if (!stated.takes("embedding_multiplier")) return;
  model.embedding_scale = fields.positive("embedding_multiplier");
  model.branch_scale = fields.positive("residual_multiplier");
  model.logit_scale = 1 / fields.positive("logits_scaling");
}

Architecture hf_rotary_model(const HfModel& stated) {
  const HfFields& fields = stated.fields;
  const NamedSize heads = fields.size("num_attention_heads");
  StatedShape shape = {
      .layers = fields.size("num_hidden_layers"),
      .width = fields.size("hidden_size"),
      .heads = {heads, fields.size_or("num_key_value_heads", heads.value), fields.size_or("head_dim", 0)},
      .mlp_width = fields.size("intermediate_size"),
      .vocab = fields.size("vocab_size")};
  if (stated.family.layer.mixer == Mixer::latent_attention)
    shape.heads = {heads, heads, fields.size("v_head_dim")};
  Architecture model = family_architecture(stated.family, shape, fields.source());
  model.norm_epsilon = fields.positive(fields.first_of({"norm_eps", "rms_norm_eps"}));
  model.trained_context = fields.positions("max_position_embeddings");
  if (stated.takes("num_nextn_predict_layers"))
    model.draft_layers =
        checked_size(fields.size_or(fields.first_of({"num_mtp_layers", "num_nextn_predict_layers"}), 0), 0,
                     kMostLayers, fields.source());
  if (stated.takes("hidden_size_per_layer_input")) {
    model.side_width =
        checked_size(fields.size_or("hidden_size_per_layer_input", 0), 0, kLargestHead, fields.source());
    if (fields.has("vocab_size_per_layer_input") && model.side_width > 0)
      fields.expect("vocab_size_per_layer_input", model.vocab);
  }
  set_hf_scales(stated, model);
  set_hf_layers(stated, model);

  // Gemma's `hidden_act` says "gelu" and means its tanh form.
  if (stated.takes("hidden_activation") && fields.has("hidden_activation")) {
    model.activation = hf_activation(fields, "hidden_activation");
  } else if (!stated.takes("hidden_activation") || fields.value("hidden_act") != "gelu") {
    model.activation = hf_activation(fields, "hidden_act");
  }
  return model;
}

}  // namespace

HfConfig hf_config_of(const Json& stated, const std::string& source) {
  if (!stated.is_object() || !stated.contains("model_type"))
    throw InputError("{} has no model_type; use the config.json that transformers saves with the model",
                     source);
  const HfModel text = with_defaults(text_model_of({stated, source}, stated), source);
  const HfFields& fields = text.fields;
  refuse_unbuilt_fields(text);
  HfConfig config = {text.family.like_gpt ? hf_gpt2(text) : hf_rotary_model(text)};
  config.architecture.tied_output = fields.flag(fields.first_of({"tie_embedding", "tie_word_embeddings"}));
  const Json& type = fields.value(fields.first_of({"dtype", "torch_dtype"}));
  config.quantization = read_hf_quantization(fields);
  if (config.quantization.type) config.stated_type = ElementType::bf16;
  if (type.is_string()) config.stated_type = float_type_named(type.get<std::string>());
  fields.warn_of_unread_fields();
  return config;
}

HfConfig read_hf_config(const fs::path& path) {
  reject_stand_in(path);
  return hf_config_of(read_json(path, kLargestJsonSettings), path.string());
}

}  // namespace stridewise
