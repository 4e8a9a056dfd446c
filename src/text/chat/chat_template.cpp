#include "text/chat/chat_template.h"

#include "base/error.h"

namespace stridewise {
namespace {

template <typename Work>
auto in_template(const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("the chat template fails: {}", error.what());
  }
}

// OpenAI sends a call's arguments as a text, and most templates want them as an object.
void parse_call_arguments(Json& message) {
  if (!message.contains("tool_calls")) return;
  for (Json& call : message["tool_calls"]) {
    Json& arguments = call["function"]["arguments"];
    Json parsed =
        arguments.is_string() ? try_parse_json(arguments.get<std::string>(), "a call's arguments") : Json();
    if (arguments.is_null() || (arguments.is_string() && arguments.get<std::string>().empty()))
      parsed = Json::object();
    if (parsed.is_object()) arguments = std::move(parsed);
  }
}

// Templates disagree on two details that no client can know. These are their forms, the most usual first.
std::vector<Json> forms_of(const Json& messages) {
  std::vector<Json> forms = {messages, messages, messages};
  for (Json& message : forms[0]) parse_call_arguments(message);
  forms[1] = forms[0];
  for (Json& message : forms[1]) {
    if (message["content"].is_null()) message["content"] = "";
  }
  if (forms[2] == forms[0]) forms.pop_back();
  if (forms[1] == forms[0]) forms.erase(forms.begin() + 1);
  return forms;
}

}  // namespace

ChatTemplate::ChatTemplate(TemplateFiles files) : files_(std::move(files)) {
  if (files_.source.empty())
    throw InputError(
        "the model has no chat template; give one with chat_template_file=, or use a chat model");
  plain_ = in_template([&] { return jinja::parse_template(files_.source); });
  with_tools_ = files_.tool_source.empty()
                    ? plain_
                    : in_template([&] { return jinja::parse_template(files_.tool_source); });
}

ChatPrompt ChatTemplate::render(const Conversation& conversation, const Tokenizer& tokenizer) const {
  const bool has_tools = !conversation.tools.is_null();
  Json messages = conversation.messages;
  for (Json& message : messages) {
    if (message["role"] == "developer" && source(has_tools).find("developer") == std::string::npos)
      message["role"] = "system";
    if (message["role"] != "system" && message["role"] != "developer" && message["role"] != "assistant")
      message["content"] = tokenizer.shielded(message["content"].get<std::string>());
  }
  Json variables = files_.named_tokens;
  variables["documents"] = nullptr;
  variables.update(conversation.variables);
  variables["tools"] = conversation.tools;
  variables["add_generation_prompt"] = conversation.add_generation_prompt;

  ChatPrompt prompt;
  std::vector<Json> forms = forms_of(messages);
  for (size_t i = 0;; ++i) {
    variables["messages"] = std::move(forms[i]);
    try {
      prompt.text = in_template([&] { return (has_tools ? with_tools_ : plain_)(variables); });
      break;
    } catch (const InputError&) {
      if (i + 1 == forms.size()) throw;
    }
  }
  prompt.tokens = tokenizer.encode_shielded(prompt.text);
  std::erase(prompt.text, kShield);
  return prompt;
}

std::optional<ChatPrompt> chat_prompt(const Config& config, const Tokenizer& tokenizer) {
  const std::string file = config.text("messages_file");
  if (file.empty() && !config.flag("use_chat_template")) return std::nullopt;
  if (!file.empty() && config.demanded("prompt"))
    throw InputError("give prompt=TEXT or messages_file=FILE, not both");
  const Json request = file.empty() ? Json() : read_json(file);
  const Conversation conversation =
      file.empty() ? conversation_of(config.text("prompt"))
                   : read_conversation(request.is_array() ? Json{{"messages", request}} : request);
  return ChatTemplate(find_template_files(config)).render(conversation, tokenizer);
}

}  // namespace stridewise
