#include "lab/history/point_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/part_keys.h"
#include "config/values.h"
#include "lab/history/run.h"

namespace stridewise {
namespace {

using KeyNames = std::set<std::string_view, std::less<>>;

// Unknown dimensions are users' labels, and count as settings unless their name says otherwise.
bool is_setting(std::string_view name) {
  const std::string key = to_lower(name);
  static const KeyNames others = {
      // Which run it was.
      "build", "row_format", "run", "run_name", "run_tag", "job_name", "test_name", "benchmark_id", "uuid",
      "id", "owner", "user", "project", "branch", "version", "time", "date", "datetime", "timestamp",
      "prev_start_date_success", "repeat", "repetition", "rep", "sample", "trial", "iteration", "attempt",
      "round", "seed", "note", "comment", "anchor", "anchor_measure", "request_text",
      // How it went, and what a build made of the settings.
      "status", "reason", "oom", "attention_kernel", "matmul_kernel", "cache_format", "fallbacks",
      "no_effect", "quality_reference", "check_reference", "fusion_verdict", "prefill_fusion",
      "generate_fusion",
      // Keys that leave the timed work as it is.
      "config_json_string", "flatten_microbenchmark_results", "profiler", "tokenizer", "tokenizer_type",
      "add_bos", "prompt", "autoregressive_decode_assert", "windows", "compare_exact", "budget", "goal",
      "max_kl", "max_memory_gb", "max_step_ms", "save_config_to_gcs", "gcs_metrics", "log_config", "hardware",
      "max_new_tokens", "stop", "use_chat_template", "port", "allow_fallback", "applied_preset",
      "override_model_config", "init_weights_seed", "pjrt_plugin", "dump_hlo", "stall_seconds",
      "startup_seconds", "check_output"};
  if (is_server_value(key)) return true;
  if (key == "quant_cfg_path") return true;
  const auto starts = [&](const char* prefix) { return key.starts_with(prefix); };
  const auto ends = [&](const char* suffix) { return key.ends_with(suffix); };
  return !others.contains(key) && !names_a_commit(key) &&
         std::ranges::none_of(std::array{"inference_microbenchmark_", "sweep_", "tune_", "slurm_", "git_"},
                              starts) &&
         std::ranges::none_of(std::array{"_list", "_id", "_dir", "_directory", "_path", "_file", "_link",
                                         "_time", "_date", "_timestamp", "_at", "_version"},
                              ends);
}

// MaxText's config has hundreds of keys that come and go, so only a few count beyond its dimensions.
bool counts_in_maxtext_config(const Key& key, bool has_preset) {
  static const KeyNames names = {"kv_quant_dtype", "quant_cfg_path",       "fused_qkv",
                                 "fused_mlp",      "ici_data_parallelism", "global_parameter_scale"};
  return names.contains(key.name) ||
         (!has_preset && key.use == KeyUse::shape && key.name.starts_with("base_"));
}

// The same model lies in other folders on other machines. A hub's id has no such start.
std::string without_folders(const std::string& value) {
  if (!value.starts_with('/') && !value.starts_with('.')) return value;
  const fs::path path = fs::path(value).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

void put_setting(PointSettings& settings, const std::string& name, const std::string& typed) {
  const Key* key = find_key(name);
  std::string value = canonical_setting(name, typed);
  if (key != nullptr && key->type == KeyType::path) value = without_folders(value);
  if (value == (key != nullptr ? key->default_value : "")) {
    settings.erase(name);
  } else {
    settings[name] = std::move(value);
  }
}

// Which parts MaxText's own models have is not known here.
bool is_idle_in_row(std::string_view name, const Row& row, const Json& config) {
  if (!row.is_ours()) return is_part_key(name);
  return is_idle(name,
                 [&](std::string_view key) { return plain_text(config.value(std::string(key), Json(""))); });
}

void put_config_settings(PointSettings& settings, const Row& row, const Json& config) {
  const bool ours = row.is_ours();
  const bool has_preset = config.value("model_name", Json("default")) != "default";
  for (const auto& item : config.items()) {
    const Key* key = find_key(item.key());
    if (key == nullptr || !is_setting(key->name) || is_idle_in_row(key->name, row, config)) continue;
    const bool counts = ours ? key->use == KeyUse::setting || key->use == KeyUse::shape
                             : counts_in_maxtext_config(*key, has_preset);
    const Json& value = item.value();
    if (counts) put_setting(settings, item.key(), plain_text(value));
  }
  const Json checkpoint = config.value("load_parameters_path", Json());
  if (ours && checkpoint.is_string() && !checkpoint.get<std::string>().empty())
    put_setting(settings, "model", checkpoint);
}

}  // namespace

PointSettings settings_of_row(const Row& row) {
  PointSettings settings;
  const Json config = row.config();
  put_config_settings(settings, row, config);
  for (const auto& [name, value] : row.dimensions) {
    // Our config has a part's order only where keys and values really lie apart.
    if (!is_setting(name) || value.empty() || (row.is_ours() && is_part_order_key(name))) continue;
    if (is_idle_in_row(name, row, config)) {
      settings[name] = canonical_setting(name, value);  // a label, so it has no default to leave out
    } else {
      put_setting(settings, name, value);
    }
  }
  // Benchmarks of servers file their workload among the metrics.
  for (const char* name : {"request_rate", "num_prompts", "max_concurrency", "concurrency", "burstiness",
                           "max_output_length", "max_input_length", "input_len", "output_len", "batch_size",
                           "best_of", "num_clients", "num_threads"}) {
    if (const std::optional<double> value = row.metric(name))
      settings.emplace(name, fmt::format("{}", *value));
  }
  // Only this tells a file's own type from a demanded float32. For quantized weights it is the build's
  // choice.
  if (settings.contains("quantization")) settings.erase("weight_format");
  return settings;
}

PointSettings asked_settings_of_row(const Row& row) {
  PointSettings settings = settings_of_row(row);
  if (!row.is_ours() || !row.has_dimension(kConfigDimension)) return settings;
  const Json config = row.config();
  for (const char* key : {"backend", "isa", "threads"}) {
    if (config.contains(key)) put_setting(settings, key, plain_text(config[key]));
  }
  return settings;
}

std::string canonical_setting(const std::string& key, const std::string& value) {
  const Key* known = find_key(key);
  if (known == nullptr || value == known->default_value) return value;
  try {
    return canonical_value(is_part_key(key) ? as_ignored(*known) : *known, value);
  } catch (const InputError&) {
    return value;
  }
}

std::string setting_or_default(const PointSettings& settings, const std::string& key) {
  if (const auto found = settings.find(key); found != settings.end()) return found->second;
  const Key* known = find_key(key);
  return known != nullptr ? std::string(known->default_value) : "";
}

bool known_only_after_running(const std::string& key) {
  static const KeyNames names = {"backend", "device",     "device_count",  "isa",
                                 "threads", "cache_fill", "weight_format", "compiler_options"};
  return names.contains(key);
}

std::vector<std::string> varying_keys(std::span<const PointSettings* const> all) {
  std::set<std::string> keys;
  const auto add_differences = [&](const PointSettings& one, const PointSettings& other) {
    for (const auto& [key, value] : one) {
      const auto found = other.find(key);
      if (found == other.end() || found->second != value) keys.insert(key);
    }
  };
  for (const PointSettings* settings : all) {
    add_differences(*settings, *all.front());
    add_differences(*all.front(), *settings);
  }
  return {keys.begin(), keys.end()};
}

std::string settings_text(const PointSettings& settings, std::span<const std::string> keys) {
  return join(keys, " ",
              [&](const std::string& key) { return key + "=" + setting_or_default(settings, key); });
}

}  // namespace stridewise
