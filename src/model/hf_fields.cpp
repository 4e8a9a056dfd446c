#include "model/hf_fields.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_table.h"

namespace stridewise {
namespace {

/// Fields that change no logit: names, ids, the tokenizer's and training's settings, and how transformers
/// runs.
bool leaves_logits_alone(std::string_view key) {
  static const std::vector<std::string> names = split(
      "model_type architectures use_cache pretraining_tp n_ctx is_llama_config label2id id2label "
      "problem_type "
      "task_specific_params reorder_and_upcast_attn gradient_checkpointing return_dict torchscript "
      "torch_dtype "
      "tokenizer tokenizer_class router_aux_loss_coef router_jitter_noise sliding_window_size "
      "max_window_layers "
      "sliding_window hidden_act name_or_path is_decoder finetuning_task chunk_size_feed_forward "
      "use_bfloat16 use_sliding_window use_mrope use_flash_attn num_local_experts rope_theta "
      "max_sequence_length n_embd n_head n_layer n_positions "
      "auto_map cache_implementation ep_size init_method use_pos_enc conv_use_xavier_init "
      "block_use_xavier_init "
      // Repeated by other fields, or only for images.
      "experts_per_token initial_context_length block_dim conv_dim conv_dim_out num_heads block_norm_eps "
      "block_mlp_init_scale block_out_init_scale mrope_section mrope_interleaved max_position_embeddings "
      "type "
      // Defaults for generation, which transformers 4 wrote here.
      "max_length min_length do_sample temperature top_k top_p typical_p num_beams num_beam_groups "
      "diversity_penalty repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size "
      "num_return_sequences early_stopping bad_words_ids suppress_tokens begin_suppress_tokens",
      ' ');
  const auto starts = [&](const char* start) { return key.starts_with(start); };
  const auto ends = [&](const char* end) { return key.ends_with(end); };
  return std::ranges::count(names, key) > 0 ||
         std::ranges::any_of(std::array{"mamba_", "_", "mtp_", "output_", "summary_", "transformers",
                                        "unsloth", "base_model_"},
                             starts) ||
         std::ranges::any_of(
             std::array{"_token_id", "dropout", "_pdrop", "initializer_range", "_implementation", "_version"},
             ends);
}

}  // namespace

const Json& HfFields::value(std::string_view key) const {
  looked_at_.emplace(key);
  return field_of(object_, key);
}

std::string_view HfFields::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) looked_at_.emplace(key);
  return *std::find_if(keys.begin(), keys.end() - 1, [&](std::string_view key) { return has(key); });
}

HfFields HfFields::object(std::string_view key) const {
  if (has(key) && !value(key).is_object()) mistyped(key, "an object");
  return {has(key) ? value(key) : Json::object(), fmt::format("{}: {}", source_, key)};
}

NamedSize HfFields::size(std::string_view key) const {
  const double number = value(key).is_number() ? value(key).get<double>() : 0.5;
  if (number != std::floor(number) || std::abs(number) > 1e15) mistyped(key, "a whole number");
  return {key, static_cast<int64_t>(number)};
}

float HfFields::positive(std::string_view key) const {
  if (!value(key).is_number()) mistyped(key, "a number");
  return checked_positive(key, value(key).get<double>(), source_);
}

bool HfFields::flag(std::string_view key) const {
  if (has(key) && !value(key).is_boolean()) mistyped(key, "true or false");
  return value(key) == true;
}

std::string HfFields::text(std::string_view key) const {
  if (!value(key).is_string()) mistyped(key, "a string");
  return value(key).get<std::string>();
}

std::vector<double> HfFields::numbers(std::string_view key) const {
  if (!value(key).is_array() || !std::ranges::all_of(value(key), &Json::is_number))
    mistyped(key, "a list of numbers");
  return value(key).get<std::vector<double>>();
}

void HfFields::expect(std::string_view key, const Json& built) const {
  if (has(key) && value(key) != built) refuse(key, "use a model without it");
}

void HfFields::warn_of_unread_fields() const {
  std::vector<std::string> names;
  for (const auto& item : object_.items()) {
    const Json& value = item.value();
    if (!looked_at_.contains(item.key()) && !leaves_logits_alone(item.key()) && !value.empty() &&
        (value != false || item.key().starts_with("use_")))
      names.push_back(printable(item.key()));
  }
  if (names.empty()) return;
  warn("{}: not used here, so the output differs if the model needs it: {:.500}", source_, join(names, ", "));
}

void HfFields::mistyped(std::string_view key, std::string_view wanted) const {
  throw InputError("{}: {} is {}; it must be {}", source_, key, has(key) ? shown(key) : "not set", wanted);
}

void HfFields::refuse(std::string_view key, std::string_view remedy) const {
  throw InputError("{}: {} = {} is not supported; {}", source_, key, shown(key), remedy);
}

std::string HfFields::shown(std::string_view key) const {
  const std::string json = dump_json(value(key));
  return json.size() > 80 ? json.substr(0, 80) + "..." : json;
}

}  // namespace stridewise
