// What tokenizer_config.json, generation_config.json and their like say about special tokens.
#include <charconv>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_table.h"
#include "text/tokenizer/readers.h"

namespace stridewise {
namespace {

/// An empty object where the model has no such file.
nlohmann::json settings_in(const ModelFiles& files, std::string_view name) {
  const auto path = find_file(files, name);
  if (!path) return nlohmann::json::object();
  nlohmann::json settings = read_sorted_json(*path);
  if (!settings.is_object()) throw InputError("{} is not a JSON object", name);
  return settings;
}

/// config.json. A multimodal model's may leave its token ids to the text model's.
nlohmann::json model_settings_in(const ModelFiles& files) {
  nlohmann::json model = settings_in(files, "config.json");
  nlohmann::json text = model["text_config"];
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    if (model[key].is_null() && text.is_object()) model[key] = text[key];
  }
  return model;
}

/// A token is named by its text, or by an object with that text as `content`.
std::string token_text(const nlohmann::json& token) {
  if (token.is_null()) return "";
  return (token.is_object() ? token.at("content") : token).get<std::string>();
}

/// A value, a list of them, or null.
nlohmann::json listed(const nlohmann::json& value) {
  return value.is_array() || value.is_null() ? value : nlohmann::json::array({value});
}

void add_listed_tokens(const ModelFiles& files, nlohmann::json& settings, Pipeline& pipeline) {
  std::unordered_set<std::string> known;
  for (const AddedToken& token : pipeline.added_tokens) known.insert(token.text);
  const auto add = [&](AddedToken token) {
    if (known.insert(token.text).second) pipeline.added_tokens.push_back(std::move(token));
  };

  for (const auto& entry : settings["added_tokens_decoder"].items()) {
    const std::string& digits = entry.key();
    int64_t id = -1;
    std::from_chars(digits.data(), digits.data() + digits.size(), id);
    add(read_added_token(entry.value(), id));
  }
  if (!settings["added_tokens_decoder"].is_object()) {  // the older spelling
    const nlohmann::json ids = settings_in(files, "added_tokens.json");
    for (const auto& entry : ids.items()) add({entry.key(), checked_token_id(entry.value())});
  }
  for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token",
                          "mask_token", "additional_special_tokens", "extra_special_tokens"}) {
    const bool is_table =
        std::string_view(key) == "extra_special_tokens";  // a list, or names and their tokens
    for (const nlohmann::json& token : is_table ? settings[key] : listed(settings[key])) {
      const std::string text = token_text(token);
      if (const auto id = pipeline.vocabulary->find(text)) add({text, *id});
      for (AddedToken& added : pipeline.added_tokens) added.special |= added.text == text;
      if (!text.empty() && !known.contains(text))
        warn("tokenizer_config.json: {:.40} of {} has no id, so it is read as plain text", printable(text),
             key);
    }
  }
}

/// The id of `bos_token` or `eos_token`: by its text in the tokenizer's settings, else by its id in the
/// model's.
int32_t demanded_token(const std::string& key, nlohmann::json& settings, nlohmann::json& model,
                       const Pipeline& pipeline) {
  if (const auto id = pipeline.find(token_text(settings[key]))) return *id;
  if (model[key + "_id"].is_number_integer()) return checked_token_id(model[key + "_id"]);
  throw InputError("tokenizer_config.json sets add_{0}, but names no {0} of the vocabulary", key);
}

// `legacy: false` puts the space only at the start of the text, and not after each special token too.
void settle_leading_space(nlohmann::json& settings, Pipeline& pipeline) {
  const bool has_step = pipeline.space_normalizer || pipeline.space_splitter;
  const nlohmann::json wanted = settings["add_prefix_space"];
  if (pipeline.spelling.byte_alphabet) {
    const bool is_gpt2 =
        token_text(settings["tokenizer_class"]).starts_with("GPT2");  // no other class reads it
    if (is_gpt2 && wanted == true && !has_step)
      pipeline.splitters.insert(pipeline.splitters.begin(), prefix_splitter(" ", false));
    if (is_gpt2 && wanted == false && has_step)
      pipeline.splitters.erase(pipeline.splitters.begin() + *pipeline.space_splitter);
    if (!is_gpt2 && wanted.is_boolean() && wanted != has_step)
      warn("add_prefix_space of tokenizer_config.json contradicts the tokenizer's steps, and is not applied");
    return;
  }
  if (!has_step) {
    if (pipeline.adds_leading_space ? wanted == false || settings["legacy"] == false : wanted == true)
      warn(
          "`legacy` and `add_prefix_space` of tokenizer_config.json are not applied to this kind of "
          "tokenizer");
    return;
  }
  if (wanted != false && settings["legacy"] != false) return;
  if (pipeline.space_normalizer)
    pipeline.normalizers.erase(pipeline.normalizers.begin() + *pipeline.space_normalizer);
  auto place = pipeline.splitters.begin() + pipeline.space_splitter.value_or(0);
  if (pipeline.space_splitter) place = pipeline.splitters.erase(place);
  pipeline.adds_leading_space = wanted != false;
  if (pipeline.adds_leading_space)
    pipeline.splitters.insert(place, prefix_splitter(std::string(kSpaceMark), true));
}

// Any field that is switched on, is not read here and is not known to leave the ids alone.
void warn_of_unapplied_settings(const nlohmann::json& settings) {
  constexpr std::array kKnown = {"add_prefix_space",
                                 "legacy",
                                 "added_tokens_decoder",
                                 "chat_template",
                                 "errors",
                                 "backend",
                                 "clean_up_tokenization_spaces",
                                 "spaces_between_special_tokens",
                                 "use_default_system_prompt",
                                 "model_input_names",
                                 "vocab_size",
                                 "name_or_path",
                                 "use_fast",
                                 "from_slow",
                                 "is_local",
                                 "local_files_only",
                                 "stride",
                                 "trim_offsets",
                                 "response_schema",
                                 "response_template",
                                 "pretokenize_regex",
                                 "unk_id"};
  std::vector<std::string> names;
  for (const auto& item : settings.items()) {
    const std::string& key = item.key();
    const auto holds = [&](const char* part) { return key.find(part) != std::string::npos; };
    const bool is_known =
        key != "split_special_tokens" && key != "fill_token" &&
        (std::ranges::count(kKnown, key) > 0 ||
         std::ranges::any_of(std::array{"_token", "_class", "_file", "max_len", "pad", "truncation"}, holds));
    if (!is_known && !item.value().empty() && item.value() != false) names.push_back(printable(key));
  }
  if (!names.empty())
    warn("tokenizer_config.json: not applied here, so the ids may differ from transformers': {:.500}",
         join(names, ", "));
}

}  // namespace

std::string tokenizer_class_of(const ModelFiles& files) {
  nlohmann::json settings = settings_in(files, "tokenizer_config.json");
  const std::string family = settings_in(files, "config.json").value("model_type", "gpt2");
  if (family.starts_with("qwen3_5")) return "Qwen3_5Tokenizer";  // whichever class its settings name
  if (settings["tokenizer_class"].is_string()) return settings["tokenizer_class"];
  return family.starts_with("qwen") ? "Qwen2Tokenizer" : "GPT2Tokenizer";
}

void read_special_tokens(const ModelFiles& files, Pipeline& pipeline) {
  nlohmann::json settings = settings_in(files, "special_tokens_map.json");
  settings.update(settings_in(files, "tokenizer_config.json"));
  nlohmann::json model = model_settings_in(files);
  warn_of_unapplied_settings(settings);
  settle_leading_space(settings, pipeline);
  add_listed_tokens(files, settings, pipeline);

  const nlohmann::json add_bos = settings["add_bos_token"];
  if (add_bos == true && pipeline.before.empty()) {
    pipeline.before = {pipeline.undecided_bos ? *pipeline.undecided_bos
                                              : demanded_token("bos_token", settings, model, pipeline)};
  }
  if (add_bos.is_boolean()) pipeline.undecided_bos.reset();
  if (settings["add_eos_token"] == true && pipeline.after.empty()) {
    pipeline.after = {demanded_token("eos_token", settings, model, pipeline)};
  }

  if (const auto id = pipeline.find(token_text(settings["eos_token"]))) pipeline.end_tokens.push_back(*id);
  // As in transformers, config.json's ids count only where generation_config.json has none.
  const nlohmann::json for_generation = settings_in(files, "generation_config.json")["eos_token_id"];
  for (const nlohmann::json& id : listed(for_generation.is_null() ? model["eos_token_id"] : for_generation)) {
    if (id >= 0) pipeline.end_tokens.push_back(checked_token_id(id));  // some files write -1 for none
  }
}

}  // namespace stridewise
