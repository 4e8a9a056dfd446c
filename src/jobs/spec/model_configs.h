// `model_configs`: our keys and axes, and those that xlml adds.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// Among a recipe's `inputs`.
inline constexpr const char* kConfigInput = "config.yml";
inline constexpr const char* kMetadataInput = "metadata.json";

struct ModelConfig {
  std::string name;  ///< tells it from the file's other models
  Overrides arguments;
  Overrides labels;
  std::map<std::string, std::string> inputs;
  std::vector<fs::path> files;  ///< on this machine, and named in the arguments by these absolute paths
  std::string token;
};

/// One for each map of a list, and for each item where `model`, `model_name` or `quant_mode` is a list.
/// `overrides` replace keys in all of them. Paths that exist here or in `beside` are made absolute.
std::vector<ModelConfig> read_model_configs(const Json& given, const Overrides& overrides,
                                            const fs::path& beside);

/// Null if the key is not there.
const std::string* find_argument(const Overrides& arguments, std::string_view key);

/// Replaces the key's value, or adds the key.
void set_argument(Overrides& arguments, const std::string& key, const std::string& value);

}  // namespace stridewise::jobs
