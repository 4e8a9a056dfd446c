#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "text/grammar/grammar.h"

namespace stridewise {
namespace {

// XGrammar would pass over these without a word.
bool is_unenforced(const Json& schema, const std::string& key) {
  const Json& value = schema[key];
  const auto is_described = [&](const Json& name) {
    return name.is_string() && schema.value("properties", Json()).contains(name.get<std::string>());
  };
  if (key == "required" && value.is_array()) return !std::ranges::all_of(value, is_described);
  if (key == "allOf") return value.size() > 1;
  if (key == "uniqueItems") return value == true;
  return is_among(key, {"multipleOf", "not", "if", "contains", "dependentRequired", "dependentSchemas"});
}

// Returns how many strings have a bound on their length, each of which takes up to a second to compile.
int check_schema(const Json& schema, std::string_view field) {
  int bounded = schema.contains("minLength") || schema.contains("maxLength") ? 1 : 0;
  if (!schema.is_structured()) return bounded;
  for (const auto& item : schema.items()) {
    const std::string& key = item.key();
    if (is_among(key, {"default", "const", "enum", "examples"})) continue;
    if (is_among(key, {"properties", "patternProperties", "$defs", "definitions"})) {
      for (const Json& named : item.value()) bounded += check_schema(named, field);
      continue;
    }
    if (schema.is_object() && is_unenforced(schema, key))
      throw InputError("{} has {}, which cannot be enforced", field,
                       key == "required" ? "a required property without a schema" : key);
    const bool is_count =
        is_among(key, {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"});
    if (is_count && item.value().is_number() && item.value() > kLargestRepeat)
      throw InputError("{} has a {} above {}, the limit", field, key, kLargestRepeat);
    bounded += check_schema(item.value(), field);
  }
  return bounded;
}

}  // namespace

JsonForm form_of_schema(const Json& schema, std::string_view field) {
  if (!schema.is_object()) throw InputError("{} must be a JSON Schema, which is an object", field);
  if (check_schema(schema, field) > kMostBoundedStrings)
    throw InputError("{} bounds the length of more than {} strings, the limit", field, kMostBoundedStrings);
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
