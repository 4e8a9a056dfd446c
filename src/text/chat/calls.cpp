#include "text/chat/calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "text/chat/literals.h"
#include "text/chat/schemas.h"

namespace stridewise {
namespace {

// Takes a fixed text, however it is spaced, and leaves the blanks after it.
bool skip_fixed(std::string_view& text, std::string_view fixed) {
  std::string_view rest = text;
  while (!(fixed = past_blanks(fixed)).empty()) {
    const std::string_view word = fixed.substr(0, fixed.find_first_of(kBlanks));
    rest = past_blanks(rest);
    if (!rest.starts_with(word)) return false;
    rest.remove_prefix(word.size());
    fixed.remove_prefix(word.size());
  }
  text = rest;
  return true;
}

bool comes_next(std::string_view text, std::string_view fixed) {
  return !fixed.empty() && skip_fixed(text, fixed);
}

std::string take_bare_word(std::string_view& text, std::string_view ends) {
  text = past_blanks(text);
  const std::string_view word = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(word.size());
  return std::string(trim(word));
}

const Json& offered_function(const Json& offered, const std::string& name) {
  for (const Json& tool : offered) {
    if (tool["function"]["name"] == name) return tool["function"];
  }
  return field_of(offered, "");  // null
}

// A literal where the schema takes one, and else the text as it stands.
Json take_tagged_value(const ToolFormat& format, const Json& parameters, const std::string& key,
                       std::string_view& text) {
  std::string_view rest = text;
  Json literal = take_literal(rest);
  if (!literal.is_discarded() && comes_next(rest, format.after_value) &&
      takes_as_literal(parameters, key, literal)) {
    text = rest;
    return literal;
  }
  const size_t end = text.find(trim(format.after_value));
  if (end == std::string::npos) return Json::value_t::discarded;
  std::string_view value = text.substr(0, end);
  text.remove_prefix(end);
  if (format.after_key.ends_with('\n') && value.starts_with('\n')) value.remove_prefix(1);
  if (format.after_value.starts_with('\n') && value.ends_with('\n')) value.remove_suffix(1);
  return value;
}

std::string take_key(const ToolFormat& format, std::string_view& text) {
  if (format.notation == Notation::tags) return take_bare_word(text, format.after_key.substr(0, 1));
  if (std::string key = take_bare_word(text, kEndsOfKey); !key.empty()) return key;
  const Json quoted = take_literal(text);
  return quoted.is_string() ? quoted.get<std::string>() : "";
}

// Not an object if they do not parse.
Json take_arguments(const ToolFormat& format, const Json& parameters, std::string_view& text) {
  if (format.notation == Notation::json) return take_literal(text);
  const bool is_tagged = format.notation == Notation::tags;
  Json arguments = Json::object();
  while (is_tagged ? comes_next(text, format.before_key) : !comes_next(text, format.after_arguments)) {
    skip_fixed(text, format.before_key);
    const std::string key = take_key(format, text);
    if (key.empty() || !skip_fixed(text, format.after_key) || arguments.size() == kMostJsonKeys) return {};
    Json value = is_tagged ? take_tagged_value(format, parameters, key, text) : take_literal(text);
    if (value.is_discarded() || !skip_fixed(text, format.after_value)) return {};
    arguments[key] = std::move(value);
    skip_fixed(text, format.between_arguments);
  }
  return arguments;
}

bool take_named_call(const ToolFormat& format, const Json& offered, std::string_view& text,
                     std::vector<ToolCall>& calls) {
  if (!skip_fixed(text, format.before_name)) return false;
  const std::string name = take_bare_word(text, kEndsOfName);
  if (comes_next(text, format.before_id))
    text.remove_prefix(std::min(text.find(format.after_name), text.size()));
  if (name.empty() || !skip_fixed(text, format.after_name)) return false;
  const Json arguments =
      take_arguments(format, field_of(offered_function(offered, name), "parameters"), text);
  if (!arguments.is_object() || !skip_fixed(text, format.after_arguments)) return false;
  calls.push_back({name, dump_json(arguments)});
  // Where only `close` ends the arguments, a call that lacks it may have lost some.
  return format.notation != Notation::tags || !format.after_arguments.empty() ||
         comes_next(text, format.close);
}

bool add_call_object(const Json& call, std::vector<ToolCall>& calls) {
  if (!field_of(call, "name").is_string()) return false;
  const Json arguments = call.value("arguments", call.value("parameters", Json::object()));
  calls.push_back({call["name"], plain_text(arguments)});
  return call.contains("arguments") || call.contains("parameters") || call.size() == 1;
}

// Takes what follows one `open`.
bool take_group(const ToolFormat& format, const Json& offered, std::string_view& text,
                std::vector<ToolCall>& calls) {
  if (format.notation == Notation::call_object) {
    const Json value = take_literal(text);
    if (!value.is_array()) return add_call_object(value, calls);
    return !value.empty() &&
           std::ranges::all_of(value, [&](const Json& call) { return add_call_object(call, calls); });
  }
  if (format.grouping == Grouping::one_call) return take_named_call(format, offered, text, calls);
  const bool is_list = skip_fixed(text, "[");
  do {
    if (!take_named_call(format, offered, text, calls)) return false;
    skip_fixed(text, ",");
  } while (is_list ? !skip_fixed(text, "]")
                   : !comes_next(text, format.close) && !format.close.starts_with(trim(text)));
  return true;
}

bool take_groups(const ToolFormat& format, const Json& offered, std::string_view& text,
                 std::vector<ToolCall>& calls) {
  while (true) {
    const bool is_bare = !skip_fixed(text, format.open);
    if (is_bare && !comes_next(text, format.bare_start)) return true;
    if (!take_group(format, offered, text, calls)) return false;
    // Without a marker, only the name tells a call from an answer in JSON.
    if (is_bare && !offered.is_null() && offered_function(offered, calls.back().name).is_null()) return false;
    if (!skip_fixed(text, format.close) && format.close.starts_with(trim(text)))
      text = {};  // it was cut short
    skip_fixed(text, ";");
  }
}

std::string written_arguments(const ToolFormat& format, const std::string& text) {
  const Json arguments = try_parse_json(text, "a call's arguments");
  if (!arguments.is_object() || format.after_key.empty()) return text;
  std::vector<std::string> written;
  for (const auto& item : arguments.items()) {
    std::string value =
        format.notation == Notation::tags ? plain_text(item.value()) : dump_json(item.value());
    if (format.notation == Notation::python && is_among(value, {"true", "false", "null"}))
      value = value == "true" ? "True" : value == "false" ? "False" : "None";
    written.push_back(fmt::format("{}{}{}{}{}", format.before_key, item.key(), format.after_key, value,
                                  format.after_value));
  }
  return join(written, format.between_arguments);
}

std::string text_before_arguments(const ToolFormat& format, std::string_view name) {
  const std::string quoted = dump_json(name);
  if (format.notation == Notation::call_object) name = std::string_view(quoted).substr(1, quoted.size() - 2);
  return fmt::format("{}{}{}", format.before_name, name, format.after_name);
}

CallFrame frame_of_group(const ToolFormat& format) {
  const bool is_list = format.grouping == Grouping::bracketed_list;
  return {fmt::format("{}{}", format.is_usually_bare ? "" : format.open, is_list ? "[" : ""),
          fmt::format("{}{}", is_list ? "]" : "", format.close)};
}

}  // namespace

std::vector<ToolCall> take_calls(const ToolFormat& format, const Json& offered, std::string_view& text) {
  std::vector<ToolCall> calls;
  std::string_view rest = text;
  try {
    if (!take_groups(format, offered, rest, calls)) return {};
  } catch (const InputError&) {  // a value or its schema is past the limits
    return {};
  }
  text = rest;
  return calls;
}

CallFrame frame_of_call(const ToolFormat& format, std::string_view name) {
  const CallFrame group = frame_of_group(format);
  return {group.before + text_before_arguments(format, name),
          std::string(format.after_arguments) + group.after};
}

std::string write_calls(const ToolFormat& format, std::span<const ToolCall> calls) {
  const CallFrame group = frame_of_group(format);
  const std::string between = format.grouping == Grouping::one_call  ? group.after + "\n" + group.before
                              : format.grouping == Grouping::several ? "\n"
                                                                     : ", ";
  const auto written = [&](const ToolCall& call) {
    return fmt::format("{}{}{}", text_before_arguments(format, call.name),
                       written_arguments(format, call.arguments), format.after_arguments);
  };
  return group.before + join(calls, between, written) + group.after;
}

}  // namespace stridewise
