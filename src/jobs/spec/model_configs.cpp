#include "jobs/spec/model_configs.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/layer.h"
#include "config/sources.h"
#include "config/values.h"
#include "jobs/spec/fields.h"
#include "jobs/spec/machines.h"
#include "lab/measure/metadata.h"
#include "lab/search/shard.h"

namespace stridewise::jobs {
namespace {

constexpr std::array<std::string_view, 4> kTravellingKeys = {"model", "load_parameters_path",
                                                             "quant_cfg_path", "pjrt_plugin"};

std::string take_text(Json& map, const std::string& key) {
  std::string text = typed_text(map.value(key, Json()));
  map.erase(key);
  return text;
}

std::vector<Json> expand_lists(std::vector<Json> maps) {
  for (const char* key : {"model_name", "model", "quant_mode"}) {
    std::vector<Json> expanded;
    for (const Json& map : maps) {
      const Json value = map.value(key, Json());
      if (!value.is_array()) {
        expanded.push_back(map);
        continue;
      }
      if (value.empty()) throw InputError("model_configs.{} is an empty list; give at least one", key);
      for (const Json& item : value) expanded.emplace_back(map)[key] = item;
    }
    maps = std::move(expanded);
  }
  return maps;
}

Json with_flat_axes(Json map) {
  const Json axes = plain_map(map.value("sweep", Json()), "model_configs.sweep");
  map.erase("sweep");
  for (const auto& item : axes.items()) map["sweep." + item.key()] = item.value();
  return map;
}

// A label that says what the keys do not would mislead every query.
void imply(Json& map, const std::string& mode, const std::string& key, const std::string& value) {
  if (map.contains("sweep." + key))
    throw InputError("quant_mode {} fixes {}; sweep it without that label", mode, key);
  if (!map.contains(key)) map[key] = value;
  const Key& known = *find_key(key);
  const std::string given = canonical_value(known, typed_text(map[key]));
  if (given != canonical_value(known, value) && (value.empty() || given != value + 'w'))
    throw InputError("quant_mode {} contradicts {}={}; leave one out", mode, key, given);
}

// `w-i8-kv-b16`: 8-bit weights and a bfloat16 cache. Any other mode is only a label.
void apply_quant_mode(Json& map, const std::string& mode) {
  static const std::map<std::string, std::string> types = {
      {"b16", ""}, {"bf16", ""}, {"i8", "int8"}, {"i4", "int4"}};
  const Words words = split(to_lower(mode), '-');
  if (words.size() == 4 && words[0] == "w" && words[2] == "kv" && types.contains(words[1]) &&
      types.contains(words[3])) {
    const std::string& cache = types.at(words[3]);
    imply(map, mode, "quantization", types.at(words[1]));
    imply(map, mode, "quantize_kvcache", cache.empty() ? "false" : "true");
    if (!cache.empty()) imply(map, mode, "kv_quant_dtype", cache);
  } else if (!map.contains("quantization") && !map.contains("quantize_kvcache")) {
    throw InputError("quant_mode {} is not of the form w-i8-kv-b16; correct it, or give quantization too",
                     mode);
  }
}

// xlml's three lists, or a metadata file, become the workers' metadata file.
void take_layout_lists(Json& map, const fs::path& beside, ModelConfig& model) {
  Json metadata = Json::object();
  if (const std::string file = take_text(map, "inference_metadata_file"); !file.empty()) {
    const fs::path found = find_local(file, beside);
    if (found.empty()) throw InputError("inference_metadata_file: there is no file {}", file);
    metadata = plain_map(read_json(found), file);
  }
  for (const char* key :
       {kIdsKey, kPrefillOrdersKey, kArOrdersKey, kKeyValueIdsKey, "prefill_key_axis_order_list",
        "prefill_value_axis_order_list", "ar_key_axis_order_list", "ar_value_axis_order_list"}) {
    if (map.contains(key)) metadata[key] = map[key];
    map.erase(key);
  }
  if (!metadata.empty()) model.inputs[kMetadataInput] = dump_json(metadata, 2) + '\n';
}

std::string layer_yaml(const Layer& layer) {
  std::string yaml;
  for (const auto& [key, setting] : layer.settings)
    yaml += fmt::format("{}: {}\n", key, dump_json(setting.value));
  return yaml;
}

// The chain of files travels as one. What the job must see for itself moves from there into the map.
void take_base_config(Json& map, const fs::path& beside, ModelConfig& model) {
  const std::string file = take_text(map, "base_config");
  if (file.empty()) return;
  const fs::path found = find_local(file, beside);
  ConfigFiles files = read_config_files(found.empty() ? fs::path(file) : found);
  for (const char* key : {"model", "load_parameters_path", "quant_cfg_path", "pjrt_plugin", "hf_access_token",
                          "inference_metadata_file", "base_output_directory", "run_name", "history_file"}) {
    const auto setting = files.layer.settings.extract(key);
    if (!setting || setting.mapped().value.empty() || map.contains(key)) continue;
    const std::string& value = setting.mapped().value;
    const bool is_input =
        std::ranges::count(kTravellingKeys, key) > 0 || std::string_view(key).ends_with("data_file");
    const fs::path local = is_input ? find_local(value, found.parent_path()) : fs::path();
    map[key] = local.empty() ? value : local.string();
  }
  std::string yaml = layer_yaml(files.layer);
  for (const SweepAxis& axis : files.layer.axes) {
    if (axis.key == split(axis.group, ',').front())
      yaml += fmt::format("{}: {}\n", dump_json("sweep." + axis.group), dump_json(axis.values));
  }
  if (!yaml.empty()) model.inputs[kConfigInput] = yaml;
  const std::string name = typed_text(map.value("model_name", Json(value_in(files.layer, "model_name"))));
  if (const Preset preset = find_preset(name, files.folders); fs::exists(preset.file))
    model.inputs["models" / fs::path(preset.file).filename()] = layer_yaml(preset.layer);
}

std::string located(const std::string& path, const fs::path& beside, ModelConfig& model) {
  const fs::path found = find_local(path, beside);
  if (found.empty()) return path;
  if (std::ranges::count(model.files, found) == 0) model.files.push_back(found);
  return found;
}

std::string argument_value(const std::string& name, const Json& value, const fs::path& beside,
                           ModelConfig& model) {
  std::string text = typed_text(value);
  const Key* key = find_key(name);
  if (key != nullptr && value.is_structured() && key->type >= KeyType::text && key->type <= KeyType::path)
    throw InputError("{0} takes one value, not a list or map; sweep it with sweep.{0}", name);
  const Layer layer = layer_of({{name, text}}, Origin::argument);
  if (std::ranges::count(kTravellingKeys, name) > 0) return located(text, beside, model);
  if (layer.axes.empty() || std::ranges::count(kTravellingKeys, layer.axes.front().key) == 0) return text;
  Json paths = Json::array();
  for (const std::string& path : layer.axes.front().values) paths.push_back(located(path, beside, model));
  return dump_json(paths);
}

std::string model_title(const Json& map) {
  for (const char* key : {"model", "load_parameters_path"}) {
    const fs::path path = fs::path(typed_text(map.value(key, Json()))).lexically_normal();
    if (!path.empty()) return (path.has_filename() ? path : path.parent_path()).filename();
  }
  return typed_text(map.value("model_name", Json("default")));
}

ModelConfig read_model(Json map, const fs::path& beside) {
  ModelConfig model;
  take_base_config(map, beside, model);
  take_layout_lists(map, beside, model);
  model.token = take_text(map, "hf_access_token");
  model.name = model_title(map);
  if (const std::string mode = take_text(map, "quant_mode"); !mode.empty()) {
    apply_quant_mode(map, mode);
    model.labels.emplace_back("quant_mode", mode);
    model.name += '-' + mode;
  }
  if (const std::string name = take_text(map, "model_config_name"); !name.empty()) model.name = name;
  if (const std::string name = take_text(map, "tokenizer"); !name.empty() && !map.contains("tokenizer_path"))
    map["tokenizer_path"] = name.find('/') == std::string::npos ? "assets/" + name : name;
  for (const char* key : {"sleep_time", "maxtext_branch", "accelerator", "flatten_microbenchmark_results"}) {
    if (map.erase(key) > 0) note("model_configs.{} has no effect here", key);
  }
  if (map.contains(kShardKey)) throw InputError("the job sets {} itself; give shards instead", kShardKey);
  for (const auto& item : map.items())
    model.arguments.emplace_back(item.key(), argument_value(item.key(), item.value(), beside, model));
  return model;
}

}  // namespace

std::vector<ModelConfig> read_model_configs(const Json& given, const Overrides& overrides,
                                            const fs::path& beside) {
  std::vector<Json> maps;
  for (const Json& item : given.is_array() ? one_or_more(given) : std::vector<Json>(1, given)) {
    Json& map = maps.emplace_back(with_flat_axes(plain_map(item, "model_configs")));
    for (const auto& [key, value] : overrides) {
      map.erase(key.starts_with("sweep.") ? key.substr(key.find('.') + 1) : "sweep." + key);
      map[key] = value;
    }
  }
  if (maps.empty()) throw InputError("model_configs is an empty list; give at least one model");
  std::vector<ModelConfig> models;
  for (const Json& map : expand_lists(maps)) models.push_back(read_model(map, beside));
  return models;
}

const std::string* find_argument(const Overrides& arguments, std::string_view key) {
  const auto found = std::ranges::find(arguments, key, &Overrides::value_type::first);
  return found == arguments.end() ? nullptr : &found->second;
}

void set_argument(Overrides& arguments, const std::string& key, const std::string& value) {
  const auto found = std::ranges::find(arguments, key, &Overrides::value_type::first);
  if (found == arguments.end()) {
    arguments.emplace_back(key, value);
  } else {
    found->second = value;
  }
}

}  // namespace stridewise::jobs
