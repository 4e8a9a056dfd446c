// Combining a config's sources: files, then the preset, then demands; then derived keys and cross-checks.
#include <bit>
#include <cstdint>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/layer.h"
#include "config/part_keys.h"
#include "config/presets.h"
#include "config/sources.h"
#include "config/values.h"

namespace stridewise {
namespace {

void update_preset(ConfigSources& sources, const Layer& given) {
  const std::string name(value_in(given, "model_name"));
  if (name.empty() || name == "default" || name == value_in(given, "applied_preset")) {
    sources.preset = {};
    return;
  }
  if (name != sources.preset.model_name) sources.preset = find_preset(name, sources.files.folders);
  if (!sources.preset.file.empty()) return;
  if (!names_a_model(given)) {
    throw InputError(
        "model_name={} is not a supported preset; did you mean {}? Give a model's id or path as model=", name,
        nearest(to_lower(name), preset_names()));
  }
  warn("model_name={} is not a supported preset, so it is only a label", name);
}

bool is_idle_in(const Layer& layer, std::string_view name) {
  return is_idle(name, [&](std::string_view key) { return std::string(value_in(layer, key)); });
}

void check_against_preset(const Preset& preset, const Layer& given, const Layer& combined) {
  for (const auto& [name, preset_setting] : preset.layer.settings) {
    const Key& key = *find_key(name);
    const auto found = given.settings.find(name);
    if (found == given.settings.end() || key.use == KeyUse::ignored || key.use == KeyUse::secret) continue;
    const auto& [value, origin] = found->second;
    if (value == preset_setting.value || is_idle_in(combined, name)) continue;
    if (origin != Origin::file && value_in(given, "override_model_config") == "False") {
      throw InputError("{}={} contradicts {} in the preset {}; drop it, or add override_model_config=true",
                       name, value, preset_setting.value, preset.file);
    }
    if (origin == Origin::file && key.use == KeyUse::shape && value != key.default_value) {
      note("{} is {} from the preset {}, not the config file's {}", name, preset_setting.value, preset.file,
           value);
    }
  }
}

void check_mesh(const Layer& layer, std::string_view prefix) {
  std::vector<std::string> open_axes;
  static const std::vector<std::string_view> axes = mesh_keys();
  for (const std::string_view axis : axes) {
    if (!axis.starts_with(prefix)) continue;
    const std::string_view size = value_in(layer, axis);
    if (size == "-1") {
      open_axes.emplace_back(axis);
    } else if (size == "0" || size.starts_with('-')) {
      throw InputError("{}={} is not a number of devices; give 1 or more, or -1 for the rest", axis, size);
    }
  }
  if (open_axes.size() > 1)
    throw InputError("{} are all -1, but only one may be; set the others to 1", join(open_axes, " and "));
}

void check_part_keys(const Layer& layer) {
  const auto check = [&](const std::string& name, const std::string& value) {
    if (is_part_key(name) && !is_idle_in(layer, name)) canonical_value(*find_key(name), value);
  };
  for (const auto& [name, setting] : layer.settings) check(name, setting.value);
  for (const SweepAxis& axis : layer.axes) {
    for (const std::string& value : axis.values) check(axis.key, value);
  }
}

void check_combinations(const Layer& layer) {
  check_part_keys(layer);
  if (!unsupported_values(layer).empty()) refuse_together({}, layer);
  if (value_in(layer, "quantize_kvcache") == "True" && value_in(layer, "kv_quant_axis").empty()) {
    throw InputError("quantize_kvcache=true needs kv_quant_axis=dkv or kv_quant_axis=heads_and_dkv");
  }
  if (list_items(value_in(layer, "kv_quant_dtype")).size() > 2) {
    throw InputError("kv_quant_dtype={} has too many types; give one, or KEYS,VALUES",
                     value_in(layer, "kv_quant_dtype"));
  }
  if (!canonical_value({"load_full_state_path", KeyType::word}, value_in(layer, "load_full_state_path"))
           .empty()) {
    throw InputError(
        "load_full_state_path names an Orbax training state, which cannot be read; export the weights with "
        "MaxText's to_huggingface script and give that folder as model=");
  }
  if (!value_in(layer, "load_parameters_path").empty() &&
      value_in(layer, "enable_checkpointing") == "False") {
    throw InputError("load_parameters_path needs enable_checkpointing=true, as in MaxText; or use model=");
  }
  if (value_in(layer, "attention_type") == "local_sliding" && value_in(layer, "sliding_window_size") == "0") {
    throw InputError("attention_type=local_sliding needs sliding_window_size above 0");
  }
  if (value_in(layer, "num_slices") == "0")
    throw InputError("num_slices=0 is no slice at all; give 1 or more");
  check_mesh(layer, "ici_");
  check_mesh(layer, "dcn_");
}

void set_derived(Layer& layer, const std::string& key, std::string value) {
  layer.settings[key] = {std::move(value), Origin::derived};
}

// A scale of 2^(3q + r) doubles every size q times, then the heads and MLP if r > 0 and the width if r > 1.
void derive_shape(Layer& layer) {
  const auto integer = [&](const std::string& key) { return std::stoull(std::string(value_in(layer, key))); };
  const uint64_t scale = integer("global_parameter_scale");
  if (!std::has_single_bit(scale)) throw InputError("global_parameter_scale={} is not a power of two", scale);
  const int q = std::countr_zero(scale) / 3;
  const int r = std::countr_zero(scale) % 3;
  const auto derive = [&](const std::string& key, bool once_more) {
    const std::string size = std::to_string(integer("base_" + key) << (once_more ? q + 1 : q));
    if (layer.settings.contains(key) && value_in(layer, key) != size) {
      warn("ignoring {}: {} in the config file; set base_{} instead", key, value_in(layer, key), key);
    }
    set_derived(layer, key, canonical_value(*find_key(key), size));
  };
  derive("emb_dim", r > 1);
  derive("mlp_dim", r > 0);
  derive("num_query_heads", r > 0);
  derive("num_kv_heads", r > 0);
  derive("num_decoder_layers", false);
}

// Afterwards the cache's key gives the order of its keys, and the other two are set only if they differ.
void settle_orders(Layer& layer, const OrderKeys& names) {
  const Setting whole = {std::string(value_in(layer, names.cache)), Origin::derived};
  const auto part = [&](const char* key) {
    return value_in(layer, key).empty() ? whole : layer.settings[key];
  };
  const Setting keys = part(names.keys);
  const Setting values = part(names.values);
  if (keys.origin != Origin::derived) layer.settings[names.cache] = keys;
  layer.settings.erase(names.keys);
  layer.settings.erase(names.values);
  if (keys.value == values.value) return;
  const Origin origin = std::max(keys.origin, values.origin);
  layer.settings[names.keys] = {keys.value, origin};
  layer.settings[names.values] = {values.value, origin};
}

void derive_folders(Layer& layer, const ConfigSources& sources) {
  if (value_in(layer, "run_name").empty() && !sources.jobset_name.empty()) {
    layer.settings["run_name"] = {sources.jobset_name, Origin::environment};
  }
  if (value_in(layer, "run_name").empty()) {
    set_derived(layer, "run_name", fmt::format("{}_{}", value_in(layer, "model_name"), sources.start_time));
  }
  if (value_in(layer, "base_output_directory").empty()) {
    std::error_code no_working_folder;
    const fs::path here = fs::current_path(no_working_folder);
    set_derived(layer, "base_output_directory", here / "maxtext_output");
  }
  const auto run = fs::path(value_in(layer, "base_output_directory")) / value_in(layer, "run_name");
  set_derived(layer, "tensorboard_dir", run / "tensorboard/");
  set_derived(layer, "checkpoint_dir", run / "checkpoints/");
  set_derived(layer, "metrics_dir", run / "metrics/");
}

/// A file that is not found from the working folder may lie beside a config file.
void look_beside_config(Layer& layer, const std::string& key, const ConfigFiles& files) {
  const fs::path path = value_in(layer, key);
  if (path.empty() || is_present(path)) return;
  for (const fs::path& folder : files.folders) {
    if (!is_present(folder / path)) continue;
    layer.settings[key].value = folder / path;
    return;
  }
}

}  // namespace

Layer resolve(ConfigSources& sources) {
  Layer given = sources.files.layer;
  overlay(given, sources.demands);
  update_preset(sources, given);

  Layer layer = sources.files.layer;
  overlay(layer, sources.preset.layer);
  overlay(layer, sources.demands);
  layer.axes = given.axes;
  if (!names_a_model(given)) check_against_preset(sources.preset, given, layer);
  check_combinations(layer);
  derive_shape(layer);
  for (const OrderKeys& names : {kPrefillOrderKeys, kArOrderKeys}) settle_orders(layer, names);
  derive_folders(layer, sources);
  for (const char* key : {"tokenizer_path", "quant_cfg_path"}) look_beside_config(layer, key, sources.files);
  return layer;
}

}  // namespace stridewise
