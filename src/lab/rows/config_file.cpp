#include "lab/rows/config_file.h"

#include "base/files.h"
#include "base/text.h"
#include "config/keys.h"

namespace stridewise {
namespace {

// `model` may be a Hugging Face id, which is no file here.
Config with_absolute_paths(const Config& config) {
  Overrides paths;
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) {
      if (key.type != KeyType::path || config.origin(key.name) == Origin::derived) continue;
      const fs::path path = config.text(key.name);
      if (path.is_absolute() || !is_present(path)) continue;
      paths.emplace_back(key.name, fs::absolute(path).lexically_normal().string());
    }
  }
  return config.with(paths);
}

}  // namespace

std::string portable_yaml(const Config& config, const std::function<bool(std::string_view)>& is_wanted) {
  const Config portable = with_absolute_paths(config);
  std::string yaml;
  for (const std::string& line : split(portable.to_yaml(), '\n')) {
    const std::string key = line.substr(0, line.find(':'));
    if (find_key(key) == nullptr || !is_wanted(key)) continue;
    // The file holds the preset's values itself, so that the preset cannot undo a tuned one.
    const Origin origin = portable.origin(key == "applied_preset" ? "model_name" : key);
    if (origin != Origin::builtin && origin != Origin::derived) yaml += line + '\n';
  }
  return yaml;
}

}  // namespace stridewise
