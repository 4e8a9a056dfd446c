// Finding and reading config files and preset files.
#include <optional>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/layer.h"
#include "config/presets.h"
#include "config/sources.h"
#include "config/values.h"
#include "config/yaml.h"

namespace stridewise {
namespace {

using Path = fs::path;

struct ConfigFile {
  Layer layer;
  std::string base_config;
};

void check_not_nested(const YamlEntry& entry) {
  const Key* key = find_key(entry.name);
  if (!entry.nested || key == nullptr) return;
  if (key->type == KeyType::text || key->type == KeyType::word || key->type == KeyType::path) {
    throw InputError("{} takes one value, not a list or map; put it in quotes, or sweep it with sweep.{}",
                     key->name, key->name);
  }
}

ConfigFile read_config_file(const Path& path, Origin origin) {
  LayerBuilder builder(origin);
  std::string base_config;
  std::set<std::string> seen;
  std::vector<std::string> faults;
  constexpr int kMostSuggestions = 50;  // each searches all keys
  int unknown = 0;
  const std::vector<YamlEntry> entries = read_yaml_entries(path);
  if (entries.empty()) warn("{} sets no keys", path.string());
  for (const YamlEntry& entry : entries) {
    const std::string place = fmt::format("{}:{}", path.string(), entry.line);
    if (!seen.insert(entry.name).second) warn("{}: {} is set again; this value wins", place, entry.name);
    try {
      if (entry.name == "base_config") {
        base_config = canonical_value({entry.name, KeyType::path}, entry.value);
      } else if (is_known_name(entry.name)) {
        check_not_nested(entry);
        builder.add(entry.name, entry.value);
      } else if (++unknown <= kMostSuggestions) {
        warn("{}: ignoring {}", place, unknown_key_message(entry.name));
      } else {
        warn("{}: ignoring unknown key {}", place, entry.name);
      }
    } catch (const InputError& error) {
      faults.push_back(fmt::format("{}: {}", place, error.what()));
    }
  }
  if (!faults.empty()) refuse_together(std::move(faults), builder.layer());
  return {builder.layer(), base_config};
}

bool names_maxtext_base(const Path& path) {
  const std::string name = to_lower(path.lexically_normal().string());
  return name == "base.yml" || name == "configs/base.yml" ||
         ("/" + name).ends_with("/maxtext/configs/base.yml");
}

/// Beside the naming file, or else in the nearest folder above it that has a base.yml: the configs root.
/// If it is in neither, the name as given.
Path locate_base_config(const Path& name, const Path& naming_file) {
  constexpr int kDeepestNesting = 4;
  Path folder = fs::absolute(naming_file).lexically_normal().parent_path();
  for (int level = 0; level <= kDeepestNesting; ++level, folder = folder.parent_path()) {
    const bool is_root = is_present(folder / "base.yml");
    if ((level == 0 || is_root) && is_present(folder / name)) return folder / name;
    if (is_root) break;
  }
  return name;
}

/// Every stock base.yml says float32, which is no wish to convert a model that is stored in another type.
void drop_stock_weight_type(const Path& path, Layer& layer) {
  if (path.filename() == "base.yml" && value_in(layer, "weight_dtype") == "float32") {
    layer.settings.erase("weight_dtype");
  }
}

ConfigFiles read_chain(const Path& path, std::vector<Path>& children) {
  if (!is_present(path) && names_maxtext_base(path)) {
    note("{} is not here; using the built-in defaults, which are MaxText's", path.string());
    return {};
  }
  if (!is_present(path) && !children.empty()) {
    throw InputError("{}: its base_config {} is neither beside it nor beside a base.yml above it",
                     children.back().string(), path.string());
  }
  for (const Path& child : children) {
    if (std::error_code unknown; fs::equivalent(child, path, unknown)) {
      throw InputError("{}: base_config leads back to {}; remove one link of the loop",
                       children.back().string(), path.string());
    }
  }
  constexpr size_t kLongestChain = 32;
  if (children.size() == kLongestChain) {
    throw InputError("{} leads through more than {} base_config files, the limit; merge some of them",
                     children.front().string(), kLongestChain);
  }
  ConfigFile file = read_config_file(path, Origin::file);
  drop_stock_weight_type(path, file.layer);
  children.push_back(path);
  ConfigFiles files;
  if (!file.base_config.empty()) files = read_chain(locate_base_config(file.base_config, path), children);
  overlay(files.layer, file.layer);
  files.folders.insert(files.folders.begin(), path.parent_path());
  return files;
}

}  // namespace

ConfigFiles read_config_files(const Path& path) {
  std::vector<Path> children;
  return read_chain(path, children);
}

Preset find_preset(const std::string& model_name, std::span<const Path> folders) {
  constexpr std::string_view kTuned = "-instruct";
  std::string name = model_name;
  if (to_lower(name).ends_with(kTuned)) name.resize(name.size() - kTuned.size());
  for (const Path& folder : folders) {
    for (const char* models : {"models", "../models"}) {
      const Path path = folder / models / (name + ".yml");
      if (is_present(path)) return {model_name, path.string(), read_config_file(path, Origin::preset).layer};
    }
  }
  const std::optional<Overrides> builtin = builtin_preset(name);
  if (!builtin) return {model_name};
  return {model_name, fmt::format("models/{}.yml (built in)", name), layer_of(*builtin, Origin::preset)};
}

}  // namespace stridewise
