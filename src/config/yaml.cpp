#include "config/yaml.h"

#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"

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
    return YAML::Load(with_plain_spacing(text));
  } catch (const YAML::Exception& error) {
    throw InputError("{} is not valid YAML: line {}, column {}: {}", source, error.mark.line + 1,
                     error.mark.column + 1, error.msg);
  }
}

/// An unquoted number that prints back as it was typed is a number; any other scalar is a string.
Json scalar_to_json(const YAML::Node& node) {
  const Json value = Json::parse(node.Scalar(), nullptr, /*allow_exceptions=*/false);
  const bool plain = node.Tag() == "?" && (value.is_number() || value.is_boolean());
  return plain && value.dump() == node.Scalar() ? value : Json(node.Scalar());
}

// Aliases can make a value endless, so its depth and size are bounded.
Json node_to_json(const YAML::Node& node, std::string_view source, int depth, int& nodes_left) {
  if (depth > 32 || --nodes_left < 0) throw InputError("{}: a value is too large or contains itself", source);
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) return scalar_to_json(node);
  Json value = node.IsMap() ? Json::object() : Json::array();
  for (const auto& item : node) {
    if (node.IsMap()) {
      value[item.first.Scalar()] = node_to_json(item.second, source, depth + 1, nodes_left);
    } else {
      value.push_back(node_to_json(item, source, depth + 1, nodes_left));
    }
  }
  return value;
}

std::string json_text(const YAML::Node& node, std::string_view source) {
  int nodes_left = 100'000;
  return dump_json(node_to_json(node, source, 0, nodes_left));
}

bool is_nested(const YAML::Node& node) { return node.IsMap() || node.IsSequence(); }

std::string value_text(const YAML::Node& node, std::string_view source) {
  return is_nested(node) ? json_text(node, source) : node.Scalar();
}

void append_entries(const YAML::Node& map, const std::string& prefix, std::string_view source,
                    std::vector<YamlEntry>& entries) {
  for (const auto& item : map) {
    const std::string name = prefix + item.first.Scalar();
    if (name == "sweep" && item.second.IsMap()) {
      append_entries(item.second, "sweep.", source, entries);
    } else {
      entries.push_back(
          {name, value_text(item.second, source), is_nested(item.second), item.first.Mark().line + 1});
    }
  }
}

}  // namespace

std::vector<YamlEntry> read_yaml_entries(const std::filesystem::path& path) {
  const std::string source = path.string();
  const YAML::Node root = parse_yaml(read_text(path), source);
  if (!root.IsMap() && !root.IsNull()) {
    throw InputError("{} is not a config file: each line should read `key: value`", source);
  }
  std::vector<YamlEntry> entries;
  append_entries(root, "", source, entries);
  return entries;
}

std::string yaml_value_as_json(std::string_view text, std::string_view source) {
  return json_text(parse_yaml(text, source), source);
}

std::vector<std::string> yaml_list_items(std::string_view text, std::string_view source) {
  const YAML::Node list = parse_yaml(text, source);
  if (!list.IsSequence()) throw InputError("{}: {} is not a list such as [a, b]", source, text);
  std::vector<std::string> items;
  for (const auto& item : list) items.push_back(value_text(item, source));
  return items;
}

}  // namespace stridewise
