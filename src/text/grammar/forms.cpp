#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "text/grammar/argument_rules.h"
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
  const Json& given = field_of(function, "parameters");
  const Json parameters = given.empty() ? Json{{"type", "object"}, {"properties", Json::object()}} : given;
  JsonForm form = form_of_schema(parameters, "a tool's parameters");
  const std::string name = plain_text(function["name"]);
  if (format.notation != Notation::call_object &&
      (name.empty() || name.find_first_of(kEndsOfName) != std::string::npos ||
       name.find(' ') != std::string::npos))
    throw InputError("this model cannot call a tool named {:.100}; use letters, digits, _ and -",
                     dump_json(name));
  CallFrame frame = frame_of_call(format, name);
  form.before = std::move(frame.before);
  form.after = std::move(frame.after);
  if (!format.after_key.empty()) form.spelling = rules_of_arguments(format, parameters);
  return form;
}

}  // namespace stridewise
