#include "config/config.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/layer.h"
#include "config/sources.h"
#include "config/values.h"

namespace stridewise {
namespace {

template <typename T>
T stored_number(std::string_view key, std::string_view value) {
  if (const auto number = parse_number<T>(value)) return *number;
  throw std::logic_error(fmt::format("{} has another type", key));
}

Json value_as_json(const Key& key, std::string_view value) {
  switch (key.type) {
    case KeyType::flag:
    case KeyType::integer:
    case KeyType::number:
    case KeyType::nested: return parse_json(value, key.name);
    case KeyType::list: return list_items(value);
    default: return value;
  }
}

/// JSON is YAML, except that Python's reader takes 1e-05 for a string unless it has a point.
std::string value_as_yaml(const Json& value) {
  std::string text = dump_json(value);
  if (value.is_number_float() && text.find('.') == std::string::npos) text.insert(text.find('e'), ".0");
  return text;
}

void note_ignored_demands(std::vector<std::string> names) {
  std::erase_if(names, [](const std::string& name) { return find_key(name)->use != KeyUse::ignored; });
  if (!names.empty()) note("recorded, with no effect here: {}", join(names, ", "));
}

}  // namespace

Config::Config() : Config(read_sources({}, {})) {}

Config::Config(ConfigSources sources)
    : resolved_(resolve(sources)), sources_(std::make_shared<const ConfigSources>(std::move(sources))) {}

std::string_view Config::value(std::string_view key) const { return value_in(resolved_, key); }

bool Config::flag(std::string_view key) const { return value(key) == "True"; }

int64_t Config::integer(std::string_view key) const { return stored_number<int64_t>(key, value(key)); }

double Config::number(std::string_view key) const { return stored_number<double>(key, value(key)); }

std::string Config::text(std::string_view key) const {
  const std::string_view stored = value(key);
  return find_key(key)->type == KeyType::list ? fmt::format("['{}']", join(list(key), "', '"))
                                              : std::string(stored);
}

std::vector<std::string> Config::list(std::string_view key) const { return list_items(value(key)); }

Origin Config::origin(std::string_view key) const {
  if (find_key(key) == nullptr) throw std::logic_error(unknown_key_message(key));
  const auto found = resolved_.settings.find(key);
  return found == resolved_.settings.end() ? Origin::builtin : found->second.origin;
}

bool Config::demanded(std::string_view key) const {
  return origin(key) == Origin::argument || origin(key) == Origin::environment;
}

const std::vector<SweepAxis>& Config::sweep_axes() const { return resolved_.axes; }

bool Config::sweeps(std::string_view key) const {
  return std::ranges::count(resolved_.axes, key, &SweepAxis::key) > 0;
}

bool Config::names_a_server() const {
  return !value("server").empty() || !value("url").empty() || sweeps("server") || sweeps("url");
}

Overrides Config::server_values() const {
  Overrides values;
  for (const auto& [name, setting] : resolved_.settings) {
    if (is_server_value(name)) values.emplace_back(name, setting.value);
  }
  return values;
}

Overrides Config::compiler_flags() const {
  Overrides flags;
  for (const auto& [name, setting] : resolved_.settings) {
    if (is_compiler_flag(name)) flags.emplace_back(name, setting.value);
  }
  return flags;
}

std::vector<std::string> Config::demanded_keys() const {
  std::vector<std::string> names;
  std::ranges::transform(sources_->demands.settings, std::back_inserter(names),
                         [](const auto& entry) { return entry.first; });
  std::ranges::transform(sources_->demands.axes, std::back_inserter(names), &SweepAxis::key);
  return names;
}

void Config::refuse_unbuilt_parallelism() const {
  if (!unbuilt_parallelism(resolved_).empty()) refuse_together({}, resolved_);
}

Config Config::with(const Overrides& overrides) const {
  ConfigSources sources = *sources_;
  const Layer added = layer_of(overrides, Origin::argument);
  for (const auto& [name, setting] : added.settings) {
    if (find_key(name)->use != KeyUse::shape) sources.preset.layer.settings.erase(name);
  }
  overlay(sources.demands, added);
  return Config(std::move(sources));
}

Json Config::to_json() const {
  Json object = Json::object();
  const bool own_shape = names_a_model(resolved_);
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) {
      const bool is_shape =
          key.use == KeyUse::shape || (key.use == KeyUse::derived && key.type == KeyType::integer);
      if (key.use == KeyUse::secret || (is_shape && own_shape)) continue;
      // A later shape key keeps its place among MaxText's others, since a sweep's id depends on the order.
      if (key.is_later && (is_shape || value(key.name) == key.default_value)) continue;
      object[key.name] = value_as_json(key, value(key.name));
    }
  }
  object["applied_preset"] = value("model_name");
  for (const Key& key : other_maxtext_keys()) {
    if (origin(key.name) != Origin::builtin) object[key.name] = value_as_json(key, value(key.name));
  }
  for (const auto& [name, setting] : compiler_flags()) object[name] = setting;
  for (const auto& [name, setting] : server_values()) object[name] = setting;
  return object;
}

std::string Config::to_yaml() const {
  const Json object = to_json();
  std::string yaml;
  for (const auto& item : object.items()) {
    // Written out, the default would make a loaded model leave its file's type.
    if (item.key() == "weight_dtype" && origin(item.key()) == Origin::builtin) yaml += "# ";
    yaml += fmt::format("{}: {}\n", item.key(), value_as_yaml(item.value()));
  }
  return yaml;
}

Config load_config(std::span<const std::string> arguments, const Environment& environment) {
  Config config(read_sources(arguments, environment));
  note_ignored_demands(config.demanded_keys());
  return config;
}

}  // namespace stridewise
