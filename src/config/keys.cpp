#include "config/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/text.h"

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

/// Compiler flags and the values of a server cannot be listed, so each gets its key when it is first named.
const Key* unlisted_key(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, Key> keys;
  const std::lock_guard lock(mutex);
  const auto [entry, added] = keys.try_emplace(std::string(name));
  if (added)
    entry->second = {entry->first, KeyType::text, "",
                     is_compiler_flag(name) ? "A compiler flag" : "A value in `server`"};
  return &entry->second;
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

bool is_server_value(std::string_view name) {
  if (!name.starts_with(kServerValuePrefix)) return false;
  const std::string rest = to_lower(name.substr(kServerValuePrefix.size()));
  return rest.find_first_of("abcdefghijklmnopqrstuvwxyz") == 0 &&
         rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string::npos;
}

std::string_view group_of_key(std::string_view name) {
  for (const KeyGroup& group : key_groups()) {
    if (std::ranges::count(group.keys, name, &Key::name) > 0) return group.title;
  }
  return is_server_value(name) ? kLoadGroup : "";
}

const Key* find_key(std::string_view name) {
  if (is_compiler_flag(name) || is_server_value(name)) return unlisted_key(name);
  const auto found = keys_by_name().find(name);
  return found == keys_by_name().end() ? nullptr : found->second;
}

std::string_view key_for_foreign_option(std::string_view name) {
  static const std::map<std::string_view, std::string_view> keys = {{"m", "model"},
                                                                    {"hf", "model"},
                                                                    {"p", "prompt"},
                                                                    {"f", "text_file"},
                                                                    {"t", "threads"},
                                                                    {"n", "max_new_tokens"},
                                                                    {"n_predict", "max_new_tokens"},
                                                                    {"max_tokens", "max_new_tokens"},
                                                                    {"c", "max_target_length"},
                                                                    {"ctx_size", "max_target_length"},
                                                                    {"np", "per_device_batch_size"},
                                                                    {"ctk", "kv_quant_dtype"},
                                                                    {"ctv", "kv_quant_dtype"},
                                                                    {"fa", "attention"},
                                                                    {"temp", "decode_sampling_temperature"},
                                                                    {"top_k", "decode_sampling_top_k"},
                                                                    {"top_p", "decode_sampling_nucleus_p"},
                                                                    {"seed", "init_weights_seed"}};
  std::string spelled(name);
  std::ranges::replace(spelled, '-', '_');
  if (const auto own = keys_by_name().find(spelled); own != keys_by_name().end()) return own->first;
  const auto found = keys.find(spelled);
  return found == keys.end() ? "" : found->second;
}

std::string unknown_key_message(std::string_view name) {
  if (const std::string_view meant = key_for_foreign_option(name); !meant.empty())
    return fmt::format("unknown key {}; did you mean {}?", name, meant);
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

}  // namespace stridewise
