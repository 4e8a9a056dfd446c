#include "text/chat/schemas.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

const Json& referred_schema(const std::string& reference, const Json& root) {
  const std::vector<std::string> steps = split(reference, '/');
  const Json* schema = &root;
  for (size_t i = 1; i < steps.size(); ++i) schema = &field_of(*schema, steps[i]);
  if (steps.empty() || steps.front() != "#" || schema->is_null())
    throw InputError("the schema's reference {:.100} leads nowhere", reference);
  return *schema;
}

void add_cases(const Json& schema, const Json& root, int& steps_left, std::vector<SchemaCase>& cases) {
  if (--steps_left < 0) throw InputError("the schema's references and unions are too many, or form a circle");
  if (const Json& reference = field_of(schema, "$ref"); reference.is_string())
    return add_cases(referred_schema(reference, root), root, steps_left, cases);
  if (schema.contains("const")) return cases.push_back({.schema = &schema, .constant = &schema["const"]});
  if (const Json& values = field_of(schema, "enum"); values.is_array()) {
    for (const Json& value : values) cases.push_back({.schema = &schema, .constant = &value});
    steps_left -= static_cast<int>(values.size() / 100);  // references may repeat a long one
    return;
  }
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    if (!field_of(schema, key).is_array()) continue;
    for (const Json& part : schema[key]) add_cases(part, root, steps_left, cases);
    return;
  }
  const size_t before = cases.size();
  for (const Json& type : field_of(schema, "type")) {
    if (type.is_string()) cases.push_back({&schema, type.get_ref<const std::string&>()});
    --steps_left;
  }
  if (cases.size() > before || (schema.is_boolean() && !schema.get<bool>())) return;
  cases.push_back({&schema, schema.contains("properties") ? "object"
                            : schema.contains("items")    ? "array"
                                                          : ""});
}

bool fits_case(const SchemaCase& one, const Json& value) {
  if (one.constant != nullptr) return *one.constant == value;
  if (value.is_string()) return one.is_restricted_string();
  return one.type.empty() || one.type == value.type_name() || (one.type == "integer" && value.is_number());
}

}  // namespace

bool SchemaCase::is_restricted_string() const {
  return type == "string" && std::ranges::any_of(std::array{"pattern", "format", "minLength", "maxLength"},
                                                 [&](const char* key) { return schema->contains(key); });
}

std::vector<SchemaCase> cases_of(const Json& schema, const Json& root) {
  int steps_left = 2000;
  std::vector<SchemaCase> cases;
  add_cases(schema, root, steps_left, cases);
  return cases;
}

bool takes_as_literal(const Json& parameters, std::string_view key, const Json& value) {
  const auto described_in = [&](const Json& object) -> const Json& {
    const Json& named = field_of(field_of(object, "properties"), key);
    return named.is_null() ? field_of(object, "additionalProperties") : named;
  };
  const auto fits = [&](const Json& schema) {
    return std::ranges::any_of(cases_of(schema, parameters),
                               [&](const SchemaCase& one) { return fits_case(one, value); });
  };
  if (described_in(parameters).is_object()) return fits(described_in(parameters));
  bool is_described = false;
  const Json* last = nullptr;  // an enumeration gives many cases of one schema
  for (const SchemaCase& object : cases_of(parameters, parameters)) {
    if (std::exchange(last, object.schema) == object.schema) continue;
    const Json& schema = described_in(*object.schema);
    if (schema.is_object() && fits(schema)) return true;
    is_described |= schema.is_object();
  }
  return !is_described && !value.is_string();
}

}  // namespace stridewise
