#include "config/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/text.h"
#include "config/presets.h"
#include "config/values.h"

namespace stridewise {
namespace {

const std::unordered_map<std::string_view, const Key*>& keys_by_name() {
  static const auto index = [] {
    std::unordered_map<std::string_view, const Key*> keys;
    for (const KeyGroup& group : key_groups()) {
      for (const Key& key : group.keys) keys.emplace(key.name, &key);
    }
    for (const Key& key : other_maxtext_keys()) keys.emplace(key.name, &key);
    return keys;
  }();
  return index;
}

/// Compiler flags are too many to list, so each gets its key when it is first named.
const Key* compiler_flag_key(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, Key> keys;
  const std::lock_guard lock(mutex);
  const auto [entry, added] = keys.try_emplace(std::string(name));
  if (added) entry->second = {entry->first, KeyType::text, "", "A compiler flag"};
  return &entry->second;
}

std::string code_or_empty(std::string_view value) { return value.empty() ? "" : fmt::format("`{}`", value); }

std::string markdown_table(const KeyGroup& group) {
  const bool derived = group.keys.front().use == KeyUse::derived;
  std::string table =
      derived ? "| Key | From |\n|---|---|\n" : "| Key | Default | Values | Meaning |\n|---|---|---|---|\n";
  for (const Key& key : group.keys) {
    table += derived ? fmt::format("| `{}` | {} |\n", key.name, key.help)
                     : fmt::format("| `{}` | {} | {} | {} |\n", key.name, code_or_empty(key.default_value),
                                   allowed_values_text(key), key.help);
  }
  return table;
}

}  // namespace

std::vector<std::string_view> mesh_keys() {
  std::vector<std::string_view> names;
  for (const auto& [name, key] : keys_by_name()) {
    const bool in_mesh = name.starts_with("ici_") || name.starts_with("dcn_");
    if (in_mesh && name.ends_with("_parallelism") && key->type == KeyType::integer) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

bool is_compiler_flag(std::string_view name) {
  return (name.starts_with("xla_") || name.starts_with("megascale_")) &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

const Key* find_key(std::string_view name) {
  if (is_compiler_flag(name)) return compiler_flag_key(name);
  const auto found = keys_by_name().find(name);
  return found == keys_by_name().end() ? nullptr : found->second;
}

std::string unknown_key_message(std::string_view name) {
  // Documented keys come first, so that they win a tie.
  std::vector<std::string> names = {"base_config"};
  for (const KeyGroup& group : key_groups()) {
    for (const Key& key : group.keys) names.emplace_back(key.name);
  }
  // A shortened name such as `batch_size` is many edits from the key that it means.
  const std::string typed = to_lower(name);
  std::vector<std::string> longer;
  std::ranges::copy_if(names, std::back_inserter(longer),
                       [&](const std::string& known) { return known.find(typed) != std::string::npos; });
  for (const Key& key : other_maxtext_keys()) names.emplace_back(key.name);
  return fmt::format("unknown key {}; did you mean {}?", name,
                     nearest(typed, longer.empty() ? names : longer));
}

std::string key_group_help(const KeyGroup& group) {
  std::string help = fmt::format("{}:\n", group.title);
  for (const Key& key : group.keys) {
    const std::string choices = key.choices.empty() ? "" : fmt::format("  ({})", allowed_values_text(key));
    help += fmt::format("  {}={}{}\n      {}\n", key.name, key.default_value, choices, key.help);
  }
  std::erase(help, '`');
  return help + '\n';
}

std::string keys_help() {
  std::string help;
  for (const KeyGroup& group : key_groups()) {
    if (group.keys.front().use != KeyUse::derived) help += key_group_help(group);
  }
  return help + fmt::format(
                    "sweep.KEY=a:b:c is a sweep axis over any key; all stands for every axis order.\n"
                    "A compiler flag is a key too, as in xla_tpu_scoped_vmem_limit_kib=98304.\n"
                    "Presets for model_name: {}\n",
                    join(preset_names(), ", "));
}

std::string keys_markdown() {
  std::string page;
  for (const KeyGroup& group : key_groups())
    page += fmt::format("## {}\n\n{}\n", group.title, markdown_table(group));
  std::vector<std::string> refused;
  for (const Key& key : other_maxtext_keys()) {
    if (key.use == KeyUse::refused) refused.push_back(fmt::format("`{}={}`", key.name, key.default_value));
  }
  return page + fmt::format(
                    "## Presets\n\n`{}`.\n\n## Keys that must keep their default\n\n"
                    "Another value would change the mathematics in a way that is not built, and is "
                    "refused.\n\n{}.\n",
                    join(preset_names(), "`, `"), join(refused, ", "));
}

}  // namespace stridewise
