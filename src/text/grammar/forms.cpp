#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/grammar/grammar.h"

namespace stridewise {
namespace {

// A count becomes that many states of the grammar.
void check_repeats(const Json& schema, std::string_view field) {
  if (!schema.is_structured()) return;
  for (const auto& item : schema.items()) {
    const std::string& key = item.key();
    const bool is_count = key.ends_with("Items") || key.ends_with("Length") || key.ends_with("Properties");
    if (is_count && item.value().is_number() && item.value() > kLargestRepeat)
      throw InputError("{} has a {:.40} above {}, the limit", field, key, kLargestRepeat);
    check_repeats(item.value(), field);
  }
}

}  // namespace

JsonForm form_of_schema(const Json& schema, std::string_view field) {
  if (!schema.is_object()) throw InputError("{} must be a JSON Schema, which is an object", field);
  check_repeats(schema, field);
  return {.schema = dump_json(schema)};
}

JsonForm form_of_call(const ToolFormat& format, const Json& function) {
  const Json parameters = function.value("parameters", Json());
  JsonForm form = form_of_schema(
      parameters.empty() ? Json{{"type", "object"}, {"properties", Json::object()}} : parameters,
      "a tool's parameters");
  if (!format.after_name.empty()) {
    form.before = fmt::format("{}{}{}", format.open, plain_text(function["name"]), format.after_name);
    return form;
  }
  const char* line_end = format.close.empty() ? "" : "\n";
  form.before = fmt::format(R"({}{}{}{{"name": {}, "{}": )", format.may_be_bare ? "" : format.open, line_end,
                            format.is_list ? "[" : "", dump_json(function["name"]), format.arguments_key);
  form.after = fmt::format("}}{}{}{}", format.is_list ? "]" : "", line_end, format.close);
  return form;
}

}  // namespace stridewise
