// Finding the model that a config names.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/files.h"
#include "config/config.h"
#include "model/architecture.h"
#include "model/hf_quantization.h"
#include "model/model_files.h"
#include "model/weight_source.h"

namespace stridewise {

/// A model's description. Getting one reads no weights and downloads only small files.
/// Of a GGUF file on the hub, it reads the header alone.
struct Model {
  std::string name;  ///< the id or path as given, or the preset's name
  Architecture architecture;
  ElementType stored_type = ElementType::f32;  ///< of the projections; for random weights, `weight_dtype`

  /// A folder or a GGUF file; empty for random weights. A GGUF file of the hub is `owner/name/file.gguf`, so
  /// that the model is the same before and after its download.
  fs::path path;

  /// Each tensor's own type. A quantized model mixes several.
  std::map<TensorId, ElementType> tensor_types;

  ModelFiles files;   ///< where the rest is, or is to be downloaded from
  uint64_t seed = 0;  ///< of random weights

  HfQuantization quantization;
  bool types_are_assumed = false;  ///< from config.json, since the weights are not at hand

  ElementType type_of(const TensorId& id) const {
    const auto found = tensor_types.find(id);
    return found == tensor_types.end() ? stored_type : found->second;
  }
};

/// From `model` or `load_parameters_path`; with neither, from `model_name` and the shape keys.
Model find_model(const Config& config);

/// Downloads the weights if need be, and checks that every tensor is there in the right shape.
std::unique_ptr<WeightSource> open_weights(const Model& model);

}  // namespace stridewise
