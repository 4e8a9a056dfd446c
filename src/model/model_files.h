// The files of a model, whether they lie in a folder or on the Hugging Face hub.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "config/config.h"
#include "model/hub.h"

namespace stridewise {

struct ModelFiles {
  std::string name;            ///< the id or path as given
  std::optional<HubRepo> hub;  ///< empty for a local model
  fs::path folder;             ///< of a local model
  std::string gguf;            ///< the GGUF file within the folder or repository; empty for safetensors
};

struct ModelSettings {
  std::string name;       ///< from `model` or `load_parameters_path`; empty if the weights are to be random
  std::string hub_token;  ///< empty for the environment's
};

ModelSettings model_settings(const Config& config);

/// Reads `name` as a path or, where there is no such path, as a hub id. Uses no network.
ModelFiles locate_model(std::string_view name, std::string_view hub_token);

/// One of the model's files, downloaded if need be; nothing if the model has no such file.
std::optional<fs::path> find_file(const ModelFiles& files, std::string_view name,
                                  Lookup lookup = Lookup::best_effort);

/// The GGUF file of a model that has one, downloaded if need be.
fs::path gguf_path(const ModelFiles& files);

/// The entries of a local folder whose names have this ending, sorted. Hidden ones are left out.
std::vector<fs::path> files_ending_in(const fs::path& folder, std::string_view ending);

}  // namespace stridewise
