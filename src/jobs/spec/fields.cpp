#include "jobs/spec/fields.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "config/layer.h"
#include "config/values.h"

namespace stridewise::jobs {

std::string typed_text(const Json& value) {
  if (value.is_null()) return "";
  std::string text = plain_text(value);
  if (text.find('\0') != std::string::npos)
    throw InputError("a value holds a NUL character, which no program can be given; remove it");
  return text;
}

std::vector<Json> one_or_more(const Json& value) {
  if (value.is_null()) return {};
  return value.is_array() ? value.get<std::vector<Json>>() : std::vector<Json>(1, value);
}

Json plain_map(const Json& value, std::string_view name) {
  Json map = Json::object();
  if (value.is_null()) return map;
  if (!value.is_object()) throw InputError("{} must be a map: indented lines of `key: value`", name);
  for (const Json& base : one_or_more(value.value("<<", Json()))) {
    const Json merged = plain_map(base, name);
    map.insert(merged.begin(), merged.end());
  }
  map.update(value);
  map.erase("<<");
  return map;
}

Fields::Fields(const Json& map, std::string prefix, const Words& known)
    : map_(plain_map(map, prefix)), prefix_(prefix.empty() ? "" : std::move(prefix) + '.') {
  for (const auto& item : map_.items()) {
    const std::string& key = item.key();
    if (std::ranges::count(known, key) > 0) continue;
    if (prefix_.empty() && is_known_name(key))
      throw InputError("{} is a key of the sweep; indent it under model_configs", key);
    throw InputError("unknown key {0}{1}; did you mean {0}{2}?", prefix_, key, nearest(key, known));
  }
}

std::string Fields::text(const std::string& key, const std::string& otherwise) const {
  if (value(key).is_structured()) throw InputError("{}{} takes one value, not a list or map", prefix_, key);
  std::string text = typed_text(value(key));
  return text.empty() ? otherwise : text;
}

Words Fields::texts(const std::string& key) const {
  Words texts;
  for (const Json& item : one_or_more(value(key))) {
    if (item.is_structured()) {
      throw InputError(
          "item {} of {}{} is not text; put it in quotes if it holds `: ` or starts with a bracket",
          texts.size() + 1, prefix_, key);
    }
    if (!item.is_null()) texts.push_back(typed_text(item));
  }
  return texts;
}

bool Fields::flag(const std::string& key, bool otherwise) const {
  return has(key) ? canonical_value({prefix_ + key, KeyType::flag}, text(key)) == "True" : otherwise;
}

int Fields::count(const std::string& key, int otherwise, int least, int most) const {
  if (!has(key)) return otherwise;
  const std::string name = prefix_ + key;
  return std::stoi(canonical_value(
      {name, KeyType::integer, "", "", "", static_cast<double>(least), static_cast<double>(most)},
      text(key)));
}

double Fields::positive(const std::string& key, double otherwise) const {
  if (!has(key)) return otherwise;
  const std::string name = prefix_ + key;
  return std::stod(canonical_value({name, KeyType::number, "", "", "", 1e-3, 1e6}, text(key)));
}

}  // namespace stridewise::jobs
