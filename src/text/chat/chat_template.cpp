#include "text/chat/chat_template.h"

#include "base/error.h"
#include "text/chat/template_needs.h"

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
enum class MessageForm { parsed_arguments, and_no_null_content, as_sent };

Json in_form(Json messages, MessageForm form) {
  for (Json& message : messages) {
    if (form != MessageForm::as_sent) parse_call_arguments(message);
    if (form == MessageForm::and_no_null_content && message["content"].is_null()) message["content"] = "";
  }
  return messages;
}

// The template's text for the first form that it takes, or its error for the last.
std::string render_some_form(const jinja::Template& render, Json variables, const Json& messages) {
  std::exception_ptr refusal;
  for (const MessageForm form :
       {MessageForm::parsed_arguments, MessageForm::and_no_null_content, MessageForm::as_sent}) {
    Json next = in_form(messages, form);
    if (refusal && next == variables["messages"]) continue;
    variables["messages"] = std::move(next);
    try {
      return render(variables);
    } catch (const InputError&) {
      refusal = std::current_exception();
    }
  }
  std::rethrow_exception(refusal);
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
  Conversation fitted = conversation;
  fit_to_template(source(has_tools), fitted);
  Json& messages = fitted.messages;
  for (Json& message : messages) {
    if (message["role"] != "system" && message["role"] != "developer" && message["role"] != "assistant")
      message["content"] = tokenizer.shielded(message["content"].get<std::string>());
  }
  Json variables = files_.named_tokens;
  variables["documents"] = nullptr;
  variables.update(fitted.variables);
  variables["tools"] = conversation.tools;
  variables["add_generation_prompt"] = conversation.add_generation_prompt;

  ChatPrompt prompt;
  prompt.text = in_template(
      [&] { return render_some_form(has_tools ? with_tools_ : plain_, std::move(variables), messages); });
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
