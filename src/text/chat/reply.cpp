#include "text/chat/reply.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "text/chat/stop_scanner.h"

namespace stridewise {
namespace {

// The first whose sign a template holds is its format.
constexpr std::array kToolFormats = {
    ToolFormat{.sign = "[ARGS]", .open = "[TOOL_CALLS]", .after_name = "[ARGS]"},  // Mistral, since Small 3.2
    ToolFormat{.sign = "[TOOL_CALLS]", .open = "[TOOL_CALLS]", .arguments_key = "arguments", .is_list = true},
    ToolFormat{.sign = "<tool_call>",
               .open = "<tool_call>",
               .close = "</tool_call>",
               .arguments_key = "arguments"},  // Qwen, Hermes
    ToolFormat{.sign = "ipython",
               .open = "<|python_tag|>",
               .arguments_key = "parameters",
               .may_be_bare = true},  // Llama 3
};

constexpr std::array kReasoningFormats = {ReasoningFormat{"<think>", "</think>"},
                                          ReasoningFormat{"[THINK]", "[/THINK]"}};

constexpr const char* kSpace = " \t\r\n";

bool skip(std::string_view& text, std::string_view start) {
  text = trim(text);
  if (start.empty() || !text.starts_with(start)) return false;
  text = trim(text.substr(start.size()));
  return true;
}

// Takes the object or list with which the text starts.
Json take_json(std::string_view& text) {
  int depth = 0;
  bool in_string = false;
  size_t size = 0;
  while (size < text.size()) {
    const char byte = text[size++];
    if (in_string && byte == '\\') ++size;
    if (byte == '"') in_string = !in_string;
    if (!in_string && (byte == '{' || byte == '[')) ++depth;
    if (!in_string && (byte == '}' || byte == ']') && --depth == 0) break;
  }
  const std::string_view whole = text.substr(0, size);
  text.remove_prefix(whole.size());
  return try_parse_json(whole, "a tool call");
}

bool add_call(const Json& call, std::vector<ToolCall>& calls) {
  if (!call.contains("name") || !call["name"].is_string()) return false;
  const Json arguments = call.value("arguments", call.value("parameters", Json::object()));
  calls.push_back({call["name"], plain_text(arguments)});
  return call.contains("arguments") || call.contains("parameters") || call.size() == 1;
}

// Takes one call, or one list of them.
bool take_calls(const ToolFormat& format, std::string_view& text, std::vector<ToolCall>& calls) {
  if (!format.after_name.empty()) {
    const size_t end = text.find(format.after_name);
    if (end == std::string::npos) return false;
    const std::string name(trim(text.substr(0, text.find('['))));  // an id may follow it
    text.remove_prefix(end + format.after_name.size());
    const Json arguments = take_json(text);
    return arguments.is_object() && add_call({{"name", name}, {"arguments", arguments}}, calls);
  }
  const Json value = take_json(text);
  if (!value.is_array()) return add_call(value, calls);
  return !value.empty() &&
         std::ranges::all_of(value, [&](const Json& call) { return add_call(call, calls); });
}

ReplyParts parse_calls(const ToolFormat& format, std::string_view whole) {
  ReplyParts parts;
  std::string_view text = whole;
  try {
    while (skip(text, format.open) || (format.may_be_bare && text.starts_with('{'))) {
      if (!take_calls(format, text, parts.calls)) return {.content = std::string(whole)};
      skip(text, format.close);
      skip(text, ";");
    }
  } catch (const InputError&) {  // nested past the limit
    return {.content = std::string(whole)};
  }
  if (!format.close.starts_with(text)) parts.content = text;  // or it is a closing that was cut short
  return parts;
}

}  // namespace

std::vector<std::string> ReplyFormat::markers() const {
  std::vector<std::string> all;
  if (tools != nullptr)
    all = {std::string(tools->open), std::string(tools->close), std::string(tools->after_name), "[CALL_ID]"};
  if (reasoning != nullptr)
    all.insert(all.end(), {std::string(reasoning->open), std::string(reasoning->close)});
  return all;
}

ReplyFormat reply_format(std::string_view source, std::string_view prompt, bool with_tools) {
  ReplyFormat format;
  // These put XML inside <tool_call>, and are not read.
  with_tools &=
      source.find("<function=") == std::string::npos && source.find("<arg_key>") == std::string::npos;
  for (const ToolFormat& tools : kToolFormats) {
    if (with_tools && format.tools == nullptr && source.find(tools.sign) != std::string::npos)
      format.tools = &tools;
  }
  for (const ReasoningFormat& reasoning : kReasoningFormats) {
    if (source.find(reasoning.close) != std::string::npos || source.find(reasoning.open) != std::string::npos)
      format.reasoning = &reasoning;
  }
  format.starts_in_reasoning = format.reasoning != nullptr && trim(prompt).ends_with(format.reasoning->open);
  return format;
}

// False while the text could still open the reasoning.
bool ReplyParser::leave_start() {
  const std::string_view open = format_.reasoning != nullptr ? format_.reasoning->open : "";
  const size_t first = std::min(held_.find_first_not_of(kSpace), held_.size());
  const std::string_view text = std::string_view(held_).substr(first);
  if (text.size() < open.size() && open.starts_with(text)) return false;
  drops_space_ = !open.empty() && text.starts_with(open);
  place_ = drops_space_ ? Place::reasoning : Place::content;
  if (drops_space_) held_.erase(0, first + open.size());
  return true;
}

// Passes on the text before the marker, less the space next to it. Returns whether the marker now comes
// first.
bool ReplyParser::pass_until(std::string_view marker, std::string& out) {
  if (drops_space_) held_.erase(0, held_.find_first_not_of(kSpace));
  drops_space_ &= held_.empty();
  if (marker.empty()) {
    out += std::exchange(held_, "");
    return false;
  }
  const size_t at = held_.find(marker);
  const std::string_view before = std::string_view(held_).substr(
      0, at != std::string::npos ? at : held_.size() - unfinished_marker_size(held_, marker));
  const size_t sure = before.find_last_not_of(kSpace) + 1;
  out += before.substr(0, sure);
  held_.erase(0, at != std::string::npos ? at : sure);
  return at != std::string::npos;
}

ReplyParts ReplyParser::push(std::string_view chunk) {
  ReplyParts parts;
  held_ += chunk;
  if (place_ == Place::start && !leave_start()) return parts;
  if (place_ == Place::reasoning && pass_until(format_.reasoning->close, parts.reasoning)) {
    held_.erase(0, format_.reasoning->close.size());
    place_ = Place::content;
    drops_space_ = true;
  }
  if (place_ != Place::content) return parts;
  const ToolFormat* tools = format_.tools;
  const bool is_bare =
      tools != nullptr && tools->may_be_bare && !has_content_ && trim(held_).starts_with('{');
  if (is_bare || pass_until(tools != nullptr ? tools->open : "", parts.content)) place_ = Place::calls;
  has_content_ |= !parts.content.empty();
  return parts;
}

ReplyParts ReplyParser::finish() {
  if (place_ == Place::calls) return parse_calls(*format_.tools, held_);
  return place_ == Place::reasoning ? ReplyParts{.reasoning = held_} : ReplyParts{.content = held_};
}

}  // namespace stridewise
