#include "text/jinja/printing.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/tokenizer/utf8.h"

namespace stridewise::jinja {
namespace {

std::string float_text(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

// `escape` gives a character's other spelling, or nothing to keep it.
template <typename Escape>
std::string in_quotes(std::string_view text, char quote, const Escape& escape) {
  std::string result(1, quote);
  while (!text.empty()) {
    const Character next = first_character(text);
    const size_t plain = std::string_view("\n\r\t\\").find(text.front());
    const std::string other = text.front() == quote                 ? std::string{'\\', quote}
                              : plain != std::string::npos          ? std::string{'\\', "nrt\\"[plain]}
                              : next.form == Character::Form::valid ? escape(next.code)
                                                                    : "";
    result += other.empty() ? text.substr(0, next.size) : other;
    text.remove_prefix(next.size);
  }
  return result + quote;
}

std::string python_escape(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  if (code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)) return "";
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string represented(const Value& value) {
  if (!value.is_text()) return value.is_defined() ? printed(value) : "Undefined";
  const std::string& text = value.text();
  const bool in_double = text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  return in_quotes(text, in_double ? '"' : '\'', python_escape);
}

struct JsonWriter {
  bool only_ascii;
  std::optional<std::string> indent;
  std::string comma;
  std::string colon;
  bool sorts_keys;
  std::string text;

  std::string escape(int32_t code) const {
    if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
    if (code >= ' ' && (code < 0x7F || !only_ascii)) return "";
    if (code < 0x10000) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
  }

  void start_line(int level) {
    if (indent) text += '\n';
    for (int i = 0; indent && i < level; ++i) {
      text += *indent;
      require_size(text.size());
    }
    require_size(text.size());
  }

  void write_parts(const Value& value, int level) {
    Pairs parts = value.is_dict() ? value.pairs() : Pairs();
    if (sorts_keys) std::ranges::stable_sort(parts, less, &Pairs::value_type::first);
    for (size_t i = 0; !value.is_dict() && i < value.items().size(); ++i)
      parts.emplace_back(nullptr, value.items()[i]);
    text += value.is_dict() ? '{' : '[';
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i > 0) text += comma;
      start_line(level + 1);
      if (value.is_dict()) {
        const char* quote = parts[i].first.is_text() ? "" : "\"";
        text += quote;
        write(parts[i].first, level);
        text += quote + colon;
      }
      write(parts[i].second, level + 1);
    }
    if (!parts.empty()) start_line(level);
    text += value.is_dict() ? '}' : ']';
  }

  void write(const Value& value, int level) {
    spend_steps(1);
    switch (value.kind()) {
      case Kind::none: text += "null"; break;
      case Kind::boolean: text += value.is_true() ? "true" : "false"; break;
      case Kind::integer:
      case Kind::real: text += printed(value); break;
      case Kind::text:
      case Kind::markup:
        text += in_quotes(value.text(), '"', [&](int32_t code) { return escape(code); });
        break;
      case Kind::list:
      case Kind::tuple:
      case Kind::dict: write_parts(value, level); break;
      default: value.refuse("a JSON value");
    }
  }
};

}  // namespace

std::string printed(const Value& value) {
  spend_bytes(value.is_text() ? value.size() : kBytesPerStep);
  switch (value.kind()) {
    case Kind::undefined: return "";
    case Kind::none: return "None";
    case Kind::boolean: return value.is_true() ? "True" : "False";
    case Kind::integer: return std::to_string(value.integer());
    case Kind::real: return float_text(value.number());
    case Kind::text:
    case Kind::markup: return value.text();
    case Kind::list: return '[' + join(value.items(), ", ", represented) + ']';
    case Kind::tuple:
      return '(' + join(value.items(), ", ", represented) + (value.items().size() == 1 ? ",)" : ")");
    case Kind::dict:
      return '{' +
             join(
                 value.pairs(), ", ",
                 [](const auto& pair) { return represented(pair.first) + ": " + represented(pair.second); }) +
             '}';
    default: value.refuse("a value that can be printed");
  }
}

std::string escaped(const Value& text) {
  if (text.kind() == Kind::markup) return text.text();
  constexpr std::array kEntities = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  std::string result;
  for (const char byte : text.text()) {
    const size_t entity = std::string_view("&<>'\"").find(byte);
    result += entity == std::string::npos ? std::string_view(&byte, 1) : kEntities.at(entity);
  }
  return result;
}

std::string json_text(const Call& call) {
  const Value indent = call.get(2, "indent");
  const Value separators = call.get(3, "separators");
  JsonWriter writer = {call.get(1, "ensure_ascii").is_true(), std::nullopt, indent.is_nothing() ? ", " : ",",
                       ": ", call.get(4, "sort_keys").is_true()};
  if (!indent.is_nothing()) writer.indent = (indent.is_text() ? indent : operate("*", " ", indent)).text();
  if (!separators.is_nothing()) {
    writer.comma = item_of(separators, 0).text();
    writer.colon = item_of(separators, 1).text();
  }
  writer.write(call.get(0), 0);
  return writer.text;
}

std::string percent_formatted(std::string_view format, const List& values) {
  std::string text;
  size_t next = 0;
  for (size_t i = 0; i < format.size(); ++i) {
    const bool is_field = format[i] == '%';
    if (is_field) ++i;
    if (!is_field || format.substr(i).starts_with('%')) {
      text += format[i];
      continue;
    }
    if (next == values.size() || format.find_first_of("srd", i) != i)
      throw InputError("the format {:.40} needs a value for each of %s, %r and %d, and has no other field",
                       format);
    const Value& value = values[next++];
    text +=
        format[i] == 'r' ? represented(value) : printed(format[i] == 'd' ? Value(value.integer()) : value);
    require_size(text.size());
  }
  return text;
}

std::string brace_formatted(std::string_view format, const Call& call) {
  std::string text;
  size_t next = 0;
  for (size_t i = 0; i < format.size(); ++i) {
    const bool is_doubled = format.substr(i, 2) == "{{" || format.substr(i, 2) == "}}";
    if (format[i] != '{' || is_doubled) {
      text += format[is_doubled ? ++i : i];
      continue;
    }
    const size_t end = std::min(format.find('}', i), format.size());
    const std::string_view field = format.substr(i + 1, end - i - 1);
    const size_t place = field.empty() ? next++ : parse_number<size_t>(field).value_or(SIZE_MAX);
    const Value value = call.get(place, field, Value::missing(fmt::format("{{{}}}", field)));
    if (!value.is_defined() && place >= call.positional.size()) value.refuse("a field's value");
    text += printed(value);
    require_size(text.size());
    i = end;
  }
  return text;
}

}  // namespace stridewise::jinja
