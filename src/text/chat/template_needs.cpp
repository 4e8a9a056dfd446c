#include "text/chat/template_needs.h"

#include "base/error.h"
#include "text/chat/calls.h"

namespace stridewise {
namespace {

bool mentions(std::string_view source, std::string_view text) {
  return source.find(text) != std::string::npos;
}

// DeepSeek's templates write calls and their results, and leave the list of tools to the system message.
bool lacks_only_tool_list(std::string_view source) {
  return !mentions(source, "tools") && mentions(source, "<｜tool▁sep｜>");
}

Json& system_message_of(Json& messages) {
  if (messages.empty() || messages.front()["role"] != "system")
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", ""}});
  return messages.front();
}

void list_tools_in_system_message(const ToolFormat& format, Conversation& conversation) {
  Json& content = system_message_of(conversation.messages)["content"];
  std::string text = content.get<std::string>();
  text += text.empty() ? "## Tools\n" : "\n\n## Tools\n";
  for (const Json& tool : conversation.tools) {
    const Json& function = tool["function"];
    text += fmt::format("\n### {}\nDescription: {}\n\nParameters: {}\n", plain_text(function["name"]),
                        plain_text(function.value("description", Json(""))),
                        dump_json(function.value("parameters", Json::object())));
  }
  const ToolCall example = {"NAME", R"({"KEY": VALUE})"};
  content = text + "\nTo call a tool, write exactly this form:\n" + write_calls(format, {&example, 1});
}

void offer_tools(std::string_view source, Conversation& conversation) {
  if (mentions(source, "xml_tools") && !conversation.variables.contains("xml_tools"))  // SmolLM3
    conversation.variables["xml_tools"] = conversation.tools;
  if (mentions(source, "message['tools']")) {  // Phi-4-mini
    Json functions = Json::array();
    for (const Json& tool : conversation.tools) functions.push_back(tool["function"]);
    system_message_of(conversation.messages).emplace("tools", dump_json(functions));
  }
  if (const ToolFormat* format = tool_format(source); format != nullptr && lacks_only_tool_list(source))
    list_tools_in_system_message(*format, conversation);
}

void move_calls_into_content(const ToolFormat& format, Json& message) {
  std::vector<ToolCall> calls;
  for (const Json& call : message["tool_calls"]) {
    const Json& arguments = field_of(call["function"], "arguments");
    const std::string text = arguments.is_null() ? "" : plain_text(arguments);
    calls.push_back({call["function"]["name"], text.empty() ? "{}" : text});
  }
  Json& content = message["content"];
  content = (content.is_null() ? "" : content.get<std::string>()) + write_calls(format, calls);
  message.erase("tool_calls");
}

// gpt-oss's template refuses it beside both a call and a content.
void name_reasoning_thinking(Json& message) {
  Json reasoning = field_of(message, "reasoning_content");
  const bool has_content = message["content"].is_string() && !message["content"].get<std::string>().empty();
  if (reasoning.is_string() && !(has_content && message.contains("tool_calls")))
    message.emplace("thinking", std::move(reasoning));
}

}  // namespace

bool takes_tools(std::string_view source) {
  return mentions(source, "tools") || lacks_only_tool_list(source);
}

void fit_to_template(std::string_view source, Conversation& conversation) {
  const bool knows_developer = mentions(source, "developer");
  const bool reads_thinking = mentions(source, "message.thinking") && !mentions(source, "reasoning_content");
  const bool prints_null = mentions(source, "<arg_key>");  // GLM's would write "None" before a call
  const ToolFormat* unwritten_calls = mentions(source, "tool_calls") ? nullptr : tool_format(source);
  for (Json& message : conversation.messages) {
    if (message["role"] == "developer" && !knows_developer) message["role"] = "system";
    if (message["role"] != "assistant") continue;
    if (prints_null && message["content"].is_null()) message["content"] = "";
    if (reads_thinking) name_reasoning_thinking(message);
    if (unwritten_calls != nullptr && message.contains("tool_calls"))
      move_calls_into_content(*unwritten_calls, message);
  }
  if (!conversation.tools.is_null()) offer_tools(source, conversation);
}

}  // namespace stridewise
