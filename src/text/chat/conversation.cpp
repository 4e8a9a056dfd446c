#include "text/chat/conversation.h"

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

Json plain_content(const Json& content, size_t index) {
  if (content.is_string() || content.is_null()) return content;
  if (!content.is_array())
    throw InputError("messages[{}].content must be a string or a list of text parts", index);
  return join(content, "\n", [&](const Json& part) {
    if (!field_of(part, "text").is_string())
      throw InputError("messages[{}].content has a part that is not text; only text is supported", index);
    return part["text"].get<std::string>();
  });
}

void require_functions(const Json& list, std::string_view field) {
  const auto has_name = [](const Json& item) {
    return field_of(field_of(item, "function"), "name").is_string();
  };
  if (!list.is_array() || !std::ranges::all_of(list, has_name))
    throw InputError(R"({} must be a list of {{"type": "function", "function": {{"name": ...}}}})", field);
}

Json read_message(const Json& given, size_t index) {
  if (!field_of(given, "role").is_string()) throw InputError("messages[{}] needs a role", index);
  Json message = Json::object();
  for (const auto& item : given.items()) {
    // Templates ask whether a key is there, and clients send null or [] for one that they mean to leave out.
    if (!item.value().is_null() && item.value() != Json::array()) message[item.key()] = item.value();
  }
  message["content"] = plain_content(field_of(given, "content"), index);
  if (message["content"].is_null() && message["role"] != "assistant")
    throw InputError("messages[{}] needs a content", index);
  if (message.contains("tool_calls"))
    require_functions(message["tool_calls"], fmt::format("messages[{}].tool_calls", index));
  return message;
}

}  // namespace

Conversation read_conversation(const Json& request) {
  const Json& messages = field_of(request, "messages");
  if (!messages.is_array() || messages.empty())
    throw InputError("messages must be a list of at least one message");
  Conversation conversation;
  for (size_t i = 0; i < messages.size(); ++i) conversation.messages.push_back(read_message(messages[i], i));
  if (const Json& tools = field_of(request, "tools"); !tools.empty()) {
    require_functions(tools, "tools");
    conversation.tools = tools;
  }
  if (const Json& variables = field_of(request, "chat_template_kwargs"); !variables.is_null()) {
    if (!variables.is_object()) throw InputError("chat_template_kwargs must be an object");
    conversation.variables = variables;
  }
  if (const Json& effort = field_of(request, "reasoning_effort"); !effort.is_null())
    conversation.variables["reasoning_effort"] = effort;
  if (const Json& adds = field_of(request, "add_generation_prompt"); !adds.is_null()) {
    if (!adds.is_boolean()) throw InputError("add_generation_prompt must be true or false");
    conversation.add_generation_prompt = adds;
  }
  if (field_of(request, "continue_final_message") == true)
    throw InputError("continue_final_message is not supported");
  return conversation;
}

Conversation conversation_of(std::string_view text) {
  Conversation conversation;
  conversation.messages.push_back({{"role", "user"}, {"content", text}});
  return conversation;
}

}  // namespace stridewise
