// These rules give keys, strings and constants the family's spelling. Any other value is left to XGrammar's
// reading of its schema, and so is JSON, which every notation's reader takes.
#include "text/grammar/argument_rules.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "text/chat/calls.h"
#include "text/chat/schemas.h"
#include "text/tokenizer/spelling.h"

namespace stridewise {
namespace {

std::string terminal(std::string_view text) { return dump_json(text); }

bool has_any_key(const Json& schema, std::initializer_list<const char*> keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return schema.contains(key); });
}

class RuleWriter {
 public:
  RuleWriter(const ToolFormat& format, const Json& parameters) : format_(format), root_(parameters) {}

  GrammarRules all_rules() && {
    const std::string objects = choice_of(root_, [&](const SchemaCase& one) {
      if (const std::string why = obstacle_in(one); !why.empty())
        throw InputError("a tool's parameters have {}, which cannot be enforced in this model's calls", why);
      return members(*one.schema);
    });
    define("root", objects);
    return std::move(rules_);
  }

 private:
  // References can multiply a schema, and nest it deeper than its text.
  static constexpr size_t kMostBytes = 16 * kLargestSchemas;
  static constexpr size_t kMostRules = 2000;

  void spend(size_t bytes) {
    bytes_ += bytes;
    if (bytes_ > kMostBytes || rule_count_ > kMostRules || depth_ > kDeepestJson)
      throw InputError("a tool's parameters are too large to enforce in this model's calls");
  }

  std::string new_name() { return fmt::format("rule{}", rule_count_++); }

  std::string define(const std::string& name, const std::string& body) {
    spend(body.size());
    rules_.ebnf += fmt::format("{} ::= {}\n", name, body);
    return name;
  }

  template <typename ToRule>
  std::string choice_of(const Json& schema, const ToRule& to_rule) {
    const std::vector<SchemaCase> cases = cases_of(schema, root_);
    if (cases.empty()) throw InputError("a tool's parameters have a schema that no value meets");
    return join(cases, " | ", to_rule);
  }

  // Why an object cannot be written key by key; empty if it can.
  std::string obstacle_in(const SchemaCase& one) const {
    if (one.constant != nullptr || !is_among(one.type, {"", "object"})) return "a form that is not an object";
    if (has_any_key(*one.schema, {"minProperties", "maxProperties", "propertyNames", "patternProperties"}))
      return "a condition on their keys";
    const Json& properties = field_of(*one.schema, "properties");
    if (!properties.is_null() && !properties.is_object()) return "properties that are not an object";
    const std::string_view ends = format_.notation == Notation::tags ? "<>" : kEndsOfKey;
    for (const auto& item : properties.items()) {
      const std::string& key = item.key();
      if (key.empty() || trim(key) != key || key.find_first_of(ends) != std::string::npos)
        return fmt::format("the key {:.100}", terminal(key));
    }
    return "";
  }

  std::string member(const std::string& key, const Json& schema) {
    return fmt::format("{} {} {} {}", terminal(format_.before_key), key, terminal(format_.after_key),
                       value(schema));
  }

  std::string members(const Json& object) {
    const std::string between = terminal(format_.between_arguments);
    const Json& properties = field_of(object, "properties");
    if (properties.empty()) {
      const Json& others = field_of(object, "additionalProperties");
      if (!others.is_object() && !(others.is_boolean() && others.get<bool>())) return terminal("");
      return fmt::format("({0} ({1} {0})*)?", member("[a-zA-Z_] [a-zA-Z0-9_]*", others), between);
    }
    std::vector<std::string> keys;
    for (const auto& item : properties.items()) keys.push_back(item.key());
    if (format_.notation == Notation::gemma) {  // as its template sorts them
      std::ranges::stable_sort(keys, {}, [](const std::string& key) { return to_lower(key); });
    }
    // The members from one key on: when none has come before, and after one that has.
    std::string as_first = terminal("");
    std::string as_later = terminal("");
    const Json& required = field_of(object, "required");
    std::ranges::reverse(keys);
    for (const std::string& key : keys) {
      const std::string present = define(new_name(), member(terminal(key), properties[key]) + " " + as_later);
      const bool is_required = std::ranges::any_of(required, [&](const Json& name) { return name == key; });
      as_first = is_required ? present : define(new_name(), fmt::format("{} | {}", present, as_first));
      as_later = define(new_name(), fmt::format("{} {}{}{}", between, present, is_required ? "" : " | ",
                                                is_required ? "" : as_later));
    }
    return as_first;
  }

  // A value and the text that closes it. The name is known first, so that a schema may refer to itself.
  std::string value(const Json& schema) {
    const auto [known, is_new] = values_.try_emplace(&schema);
    if (!is_new) return known->second;
    known->second = new_name();
    ++depth_;
    spend(0);
    const std::string body = choice_of(schema, [&](const SchemaCase& one) { return closed_value(one); });
    --depth_;
    return define(known->second, body);
  }

  std::string closed_value(const SchemaCase& one) {
    const bool is_free_text =
        one.constant == nullptr && (one.type.empty() || one.type == "string") && !one.is_restricted_string();
    if (format_.notation == Notation::tags && is_free_text) {
      const std::string_view tag = trim(format_.after_value);
      return text_through(tag) + " " +
             terminal(format_.after_value.substr(format_.after_value.find(tag) + tag.size()));
    }
    if (format_.notation == Notation::gemma && is_free_text) {
      const std::string text = terminal(kGemmaQuote) + " " + text_through(kGemmaQuote);
      return one.type.empty() ? text + " | " + json_value(one) : text;
    }
    return fmt::format("({}) {}", open_value(one), terminal(format_.after_value));
  }

  std::string open_value(const SchemaCase& one) {
    if (one.constant != nullptr) return terminal(spelling_of(*one.constant));
    // Templates write Python's words as often as JSON's.
    if (one.type == "null") return R"("null" | "None")";
    if (one.type == "boolean") {
      return format_.notation == Notation::gemma ? R"("true" | "false")"
                                                 : R"("true" | "false" | "True" | "False")";
    }
    if (format_.notation != Notation::gemma) return json_value(one);
    const Json& schema = *one.schema;
    if (one.type == "object" && !field_of(schema, "properties").empty() && obstacle_in(one).empty())
      return fmt::format(R"("{{" {} "}}")", members(schema));
    const bool is_plain_list = one.type == "array" && field_of(schema, "items").is_object() &&
                               !has_any_key(schema, {"prefixItems", "minItems", "maxItems"});
    return is_plain_list ? fmt::format(R"("[" ({0} ("," {0})*)? "]")", value(schema["items"]))
                         : json_value(one);
  }

  std::string spelling_of(const Json& constant) const {
    if (!constant.is_string() || format_.notation == Notation::python) return dump_json(constant);
    const std::string text = constant.get<std::string>();
    const bool is_tagged = format_.notation == Notation::tags;
    const std::string_view end = is_tagged ? trim(format_.after_value) : kGemmaQuote;
    if (text.find(end) != std::string::npos) return dump_json(constant);
    return is_tagged ? text : fmt::format("{0}{1}{0}", kGemmaQuote, text);
  }

  // Any text up to the first `end`, with it. A notation has only one such end.
  std::string text_through(std::string_view end) {
    if (text_rule_.empty()) {
      text_rule_ = define(new_name(),
                          fmt::format("TagDispatch(stop_eos=false, stop_str=({}), loop_after_dispatch=false)",
                                      terminal(end)));
    }
    return text_rule_;
  }

  std::string json_value(const SchemaCase& one) {
    Json schema = one.schema->is_object() ? *one.schema : Json::object();
    if (!one.type.empty()) schema["type"] = one.type;
    for (const char* note : {"description", "title", "default", "examples"}) schema.erase(note);
    std::string text = dump_json(schema);
    constexpr std::string_view kReference = R"("$ref":"#)";
    if (text.find(kReference) != std::string::npos) {  // they lead into the whole, so that comes along
      schema["$defs"] = {{"whole", root_}};
      text = replace_every(dump_json(schema), kReference, R"("$ref":"#/$defs/whole)");
    }
    spend(text.size());
    // Equal schemas share a rule, since each takes long to compile.
    const size_t index = std::ranges::find(rules_.schemas, text) - rules_.schemas.begin();
    if (index == rules_.schemas.size()) rules_.schemas.push_back(std::move(text));
    return fmt::format("json{}_root", index);
  }

  const ToolFormat& format_;
  const Json& root_;
  GrammarRules rules_;
  std::map<const Json*, std::string> values_;
  std::string text_rule_;
  size_t rule_count_ = 0;
  size_t bytes_ = 0;
  size_t depth_ = 0;
};

}  // namespace

GrammarRules rules_of_arguments(const ToolFormat& format, const Json& parameters) {
  return RuleWriter(format, parameters).all_rules();
}

}  // namespace stridewise
