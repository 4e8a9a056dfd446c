#include "model/model.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "model/contradictions.h"
#include "model/diagnosis.h"
#include "model/file_weights.h"
#include "model/gguf_architecture.h"
#include "model/hf_config.h"
#include "model/maxtext_shape.h"
#include "model/random_weights.h"

namespace stridewise {
namespace {

/// Takes each tensor's type, and as `stored_type` the one that most projection weights have.
void record_types(const std::function<ElementType(const TensorId&)>& type_of, Model& model) {
  std::map<ElementType, int64_t> weights_of_type;
  for (const TensorId& id : tensors_of(model.architecture)) {
    const ElementType type = model.tensor_types[id] = type_of(id);
    const TensorShape shape = shape_of(model.architecture, id);
    if (is_projection(id)) weights_of_type[type] += shape.rows * shape.columns;
  }
  model.stored_type =
      std::ranges::max_element(weights_of_type, {}, [](const auto& entry) { return entry.second; })->first;
}

void record_types(const WeightSource& weights, Model& model) {
  record_types([&](const TensorId& id) { return weights.type(id); }, model);
}

Model gguf_model(const ModelFiles& files) {
  const GgufFile file(open_gguf(files, Fetch::on_read));
  const StoredTensors stored = gguf_tensors_of(files, file, Fetch::on_read);
  Model model = {.name = files.name, .architecture = gguf_architecture(file, stored)};
  model.path = files.hub ? fs::path(files.hub->id) / files.gguf : file.path();
  record_types(*file_weights(WeightFormat::gguf, model.architecture, stored, files.name), model);
  return model;
}

[[noreturn]] void reject_without_config(const ModelFiles& files) {
  if (files.hub) {
    throw InputError(
        "{} is neither a local folder nor a hub model with a config.json; check the spelling, or name a "
        "GGUF file as owner/name/file.gguf",
        files.name);
  }
  if (holds_orbax(files.folder)) reject_orbax(files.name);
  if (find_file(files, "adapter_config.json")) {
    throw InputError("{} is a LoRA adapter, not a whole model; merge it into its base model first",
                     files.name);
  }
  if (find_file(files, "params.json")) {
    throw InputError("{} is in its maker's own format (params.json); use the model's Hugging Face release",
                     files.name);
  }
  throw InputError("{} has no config.json; name a folder that transformers saved, or a GGUF file",
                   files.name);
}

Model safetensors_model(const ModelFiles& files) {
  const auto config_path = find_file(files, "config.json", Lookup::certain);
  if (!config_path) reject_without_config(files);
  const HfConfig stated = read_hf_config(*config_path);
  Model model = {files.name, stated.architecture, stated.stated_type, config_path->parent_path()};
  const HfQuantization& quantization = model.quantization = stated.quantization;
  try {
    const StoredTensors stored = safetensors_of(files, Lookup::cached);
    record_types(
        *file_weights(WeightFormat::safetensors, model.architecture, stored, files.name, quantization),
        model);
  } catch (const InputError&) {
    // A description needs no weights: config.json's types stand, and `open_weights` reports what is wrong.
    model.types_are_assumed = true;
    record_types(
        [&](const TensorId& id) {
          return quantization.is_expected_for(id) ? quantization.type.value_or(stated.stated_type)
                                                  : stated.stated_type;
        },
        model);
  }
  return model;
}

}  // namespace

Model find_model(const Config& config) {
  const ModelSettings settings = model_settings(config);
  if (settings.name.empty()) {
    return {.name = config.text("model_name"),
            .architecture = maxtext_architecture(config),
            .stored_type = float_type_named(config.text("weight_dtype")),
            .seed = static_cast<uint64_t>(config.integer("init_weights_seed"))};
  }
  const ModelFiles files = locate_model(settings.name, settings.hub_token);
  Model model = files.gguf.empty() ? safetensors_model(files) : gguf_model(files);
  model.files = files;
  reject_contradictions(config, model.architecture, model.name);
  return model;
}

std::unique_ptr<WeightSource> open_weights(const Model& model) {
  if (model.path.empty()) return random_weights(model.architecture, model.stored_type, model.seed);
  if (!model.quantization.refusal.empty()) throw InputError("{}", model.quantization.refusal);
  for (const auto& [id, type] : model.tensor_types) require_readable(type, model.name);
  const ModelFiles& files = model.files;
  if (files.gguf.empty()) {
    return file_weights(WeightFormat::safetensors, model.architecture, safetensors_of(files, Lookup::certain),
                        files.name, model.quantization);
  }
  const GgufFile file(open_gguf(files, Fetch::whole));
  return file_weights(WeightFormat::gguf, model.architecture, gguf_tensors_of(files, file, Fetch::whole),
                      files.name);
}

}  // namespace stridewise
