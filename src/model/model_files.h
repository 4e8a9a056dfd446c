// The files of a model, whether they lie in a folder or on the Hugging Face hub.
#pragma once

#include <memory>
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
  fs::path tag_record;         ///< where to note, once `gguf` is downloaded, that its tag means it; or empty
};

struct ModelSettings {
  std::string name;       ///< from `model` or `load_parameters_path`; empty if the weights are to be random
  std::string hub_token;  ///< empty for the environment's
};

ModelSettings model_settings(const Config& config);

/// Reads `name` as a path or, where there is no such path, as a hub id with or without a tag.
/// It downloads nothing, and asks the hub only where the cache cannot say which GGUF file is meant, if any.
ModelFiles locate_model(std::string_view name, std::string_view hub_token);

/// One of the model's files, downloaded if need be; nothing if the model has no such file.
std::optional<fs::path> find_file(const ModelFiles& files, std::string_view name,
                                  Lookup lookup = Lookup::best_effort);

/// The GGUF file of a model that has one, downloaded if need be.
fs::path gguf_path(const ModelFiles& files);

/// How to get at a file of the hub that is not in the cache.
enum class Fetch {
  whole,    ///< download it first
  on_read,  ///< ask for the bytes of each read, and store none: for headers, not for weights
};

/// One of the model's files; null if the model has no such file.
std::shared_ptr<const ByteSource> open_file(const ModelFiles& files, std::string_view name, Fetch fetch);

/// The GGUF file of a model that has one.
std::shared_ptr<const ByteSource> open_gguf(const ModelFiles& files, Fetch fetch);

/// The entries of a local folder whose names have this ending, sorted. Hidden ones are left out.
std::vector<fs::path> files_ending_in(const fs::path& folder, std::string_view ending);

}  // namespace stridewise
