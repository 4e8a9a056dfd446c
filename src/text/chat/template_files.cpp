// Where transformers and GGUF keep a chat template.
#include "base/error.h"
#include "base/files.h"
#include "model/gguf_file.h"
#include "model/model_files.h"
#include "text/chat/chat_template.h"
#include "text/jinja/limits.h"

namespace stridewise {
namespace {

TemplateFiles files_in_gguf(const GgufFile& file) {
  TemplateFiles files = {file.text("tokenizer.chat_template").value_or(""),
                         file.text("tokenizer.chat_template.tool_use").value_or("")};
  const std::vector<std::string>& tokens = file.texts("tokenizer.ggml.tokens");
  for (const auto& [name, role] : {std::pair{"bos_token", "bos"},
                                   {"eos_token", "eos"},
                                   {"unk_token", "unknown"},
                                   {"pad_token", "padding"}}) {
    const int64_t id = file.integer(fmt::format("tokenizer.ggml.{}_token_id", role)).value_or(-1);
    if (id >= 0 && id < std::ssize(tokens)) files.named_tokens[name] = tokens[id];
  }
  return files;
}

void take_settings(const nlohmann::json& settings, TemplateFiles& files) {
  for (const auto& item : settings.items()) {
    const nlohmann::json& value = item.value().contains("content") ? item.value()["content"] : item.value();
    if (item.key().ends_with("_token") && value.is_string())
      files.named_tokens[item.key()] = value.get<std::string>();
    if (item.key() != "chat_template") continue;
    if (value.is_string()) files.source = value;
    for (const nlohmann::json& named : value) {
      if (!named.contains("name") || !named.contains("template") || !named["template"].is_string()) continue;
      if (named["name"] == "default") files.source = named["template"];
      if (named["name"] == "tool_use") files.tool_source = named["template"];
    }
  }
}

TemplateFiles files_of_model(const ModelFiles& model) {
  if (!model.gguf.empty()) return files_in_gguf(GgufFile(gguf_path(model)));
  TemplateFiles files;
  for (const char* name : {"special_tokens_map.json", "chat_template.json", "tokenizer_config.json"}) {
    if (const auto path = find_file(model, name)) take_settings(read_sorted_json(*path), files);
  }
  if (const auto path = find_file(model, "chat_template.jinja")) {
    files.source = read_text(*path, jinja::kLargestTemplate);
    const auto for_tools = find_file(model, "additional_chat_templates/tool_use.jinja");
    files.tool_source = for_tools ? read_text(*for_tools, jinja::kLargestTemplate) : "";
  }
  return files;
}

}  // namespace

TemplateFiles find_template_files(const Config& config) {
  const ModelSettings model = model_settings(config);
  TemplateFiles files;
  if (!model.name.empty()) files = files_of_model(locate_model(model.name, model.hub_token));
  const fs::path tokenizer = config.text("tokenizer_path");
  if (files.source.empty() && !tokenizer.empty() && (model.name.empty() || is_present(tokenizer))) {
    const bool lies_in_folder =
        is_present(tokenizer) && !is_folder(tokenizer) && tokenizer.extension() != ".gguf";
    files = files_of_model(lies_in_folder ? ModelFiles{.name = tokenizer, .folder = tokenizer.parent_path()}
                                          : locate_model(tokenizer.string(), model.hub_token));
  }
  if (const std::string file = config.text("chat_template_file"); !file.empty()) {
    files.source = read_text(file, jinja::kLargestTemplate);
    files.tool_source.clear();
    if (files.source.empty()) throw InputError("chat_template_file={} is empty", file);
  }
  return files;
}

}  // namespace stridewise
