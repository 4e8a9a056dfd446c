#include "config/yaml.h"

#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "config/yaml_limits.h"

namespace stridewise {
namespace {

/// Unix line ends, and a plain space for the no-break one that a web page leaves after a top-level key.
std::string with_plain_spacing(std::string_view text) {
  std::string plain;
  bool in_key = true;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "\r\n") continue;
    if (in_key && text.substr(i, 3) == ":\xC2\xA0") {
      plain += ": ";
      i += 2;
    } else {
      plain += text[i] == '\r' ? '\n' : text[i];
    }
    in_key = plain.back() == '\n' || (in_key && plain.back() != ' ');
  }
  return plain;
}

YAML::Node parse_yaml(std::string_view text, std::string_view source) {
  if (text.find('\0') != std::string_view::npos)
    throw InputError("{} is not a YAML file: it is not text", source);
  try {
    const std::string plain = with_plain_spacing(text);
    check_yaml_limits(plain, source);
    return YAML::Load(plain);
  } catch (const YAML::Exception& error) {
    throw InputError("{} is not valid YAML: line {}, column {}: {}", source, error.mark.line + 1,
                     error.mark.column + 1, error.msg);
  }
}

/// An unquoted number that prints back as it was typed is a number; any other scalar is a string.
Json scalar_to_json(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  if (node.Tag() != "?" || text.starts_with('[') || text.starts_with('{')) return text;
  const Json value = try_parse_json(text, "a value");
  return (value.is_number() || value.is_boolean()) && dump_json(value) == text ? value : Json(text);
}

Json node_to_json(const YAML::Node& node) {
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) return scalar_to_json(node);
  Json value = node.IsMap() ? Json::object() : Json::array();
  for (const auto& item : node) {
    if (node.IsMap()) {
      value[item.first.Scalar()] = node_to_json(item.second);
    } else {
      value.push_back(node_to_json(item));
    }
  }
  return value;
}

bool is_nested(const YAML::Node& node) { return node.IsMap() || node.IsSequence(); }

std::string value_text(const YAML::Node& node) {
  return is_nested(node) ? dump_json(node_to_json(node)) : node.Scalar();
}

void append_entries(const YAML::Node& map, const std::string& prefix, std::vector<YamlEntry>& entries) {
  for (const auto& item : map) {
    const std::string name = prefix + item.first.Scalar();
    if (name == "sweep" && item.second.IsMap()) {
      append_entries(item.second, "sweep.", entries);
    } else {
      entries.push_back({name, value_text(item.second), is_nested(item.second), item.first.Mark().line + 1});
    }
  }
}

}  // namespace

std::vector<YamlEntry> read_yaml_entries(const fs::path& path) {
  const std::string source = path.string();
  const YAML::Node root = parse_yaml(read_text(path, kLargestYamlFile), source);
  if (!root.IsMap() && !root.IsNull()) {
    throw InputError("{} is not a config file: each line should read `key: value`", source);
  }
  std::vector<YamlEntry> entries;
  append_entries(root, "", entries);
  return entries;
}

std::string yaml_value_as_json(std::string_view text, std::string_view source) {
  return dump_json(node_to_json(parse_yaml(text, source)));
}

std::vector<std::string> yaml_list_items(std::string_view text, std::string_view source) {
  const YAML::Node list = parse_yaml(text, source);
  if (!list.IsSequence()) throw InputError("{}: {} is not a list such as [a, b]", source, text);
  std::vector<std::string> items;
  for (const auto& item : list) items.push_back(value_text(item));
  return items;
}

}  // namespace stridewise
