#include "lab/search/inputs.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/digest.h"
#include "base/files.h"
#include "base/host.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/load/server_command.h"
#include "model/model_files.h"

namespace stridewise {
namespace {

// Weights are too large to read for this, so their size and time stand for them.
std::string file_stamp(const fs::path& file) {
  constexpr uintmax_t kLargestRead = 4'000'000;
  std::error_code no_file;
  const uintmax_t size = fs::file_size(file, no_file);
  if (no_file) return "";
  if (size <= kLargestRead) return sha256_text(read_bytes(file));
  return fmt::format("{} {}", size, fs::last_write_time(file).time_since_epoch().count());
}

// A model is a file, with any further parts beside it, or a folder.
std::string stamp_of(const fs::path& path) {
  const bool is_split = path.filename().string().find("-of-") != std::string::npos;
  if (!is_folder(path) && !is_split) return file_stamp(path);
  std::set<std::string> stamps;
  std::error_code unreadable;
  for (const auto& entry :
       fs::directory_iterator(is_split ? fs::absolute(path).parent_path() : path, unreadable)) {
    const fs::path& file = entry.path();
    if (file.extension() == ".safetensors" || file.extension() == ".gguf" || file.filename() == "config.json")
      stamps.insert(file.filename().string() + file_stamp(file));
  }
  return sha256_text(fmt::format("{}", fmt::join(stamps, " ")));
}

// The cache keeps each commit's files in a folder of that name.
std::string commit_of(const std::string& id, const Config& config) {
  const ModelFiles files = locate_model(id, model_settings(config).hub_token);
  return find_file(files, files.gguf.empty() ? "config.json" : files.gguf)
      .value_or("")
      .parent_path()
      .filename();
}

}  // namespace

Json sweep_inputs(const Config& config) {
  Json inputs = {{"the processor", processor_name()}, {"the number of usable cores", usable_cores()}};
  for (const char* variable : {"XLA_FLAGS", "LIBTPU_INIT_ARGS", "CUDA_VISIBLE_DEVICES"})
    inputs[variable] = environment_value(variable);
  for (const std::string key :
       {"model", "load_parameters_path", "quant_cfg_path", "pjrt_plugin", "dataset_file"}) {
    const bool names_weights = key == "model" || key == "load_parameters_path";
    const auto axis = std::ranges::find(config.sweep_axes(), key, &SweepAxis::key);
    for (const std::string& path :
         axis != config.sweep_axes().end() ? axis->values : std::vector{config.text(key)}) {
      if (is_present(path))
        inputs[fmt::format("the content of {}={}", key, path)] = stamp_of(path);
      else if (names_weights && (!config.names_a_server() || config.text("server") == load::kOwnServer) &&
               is_hub_id(path.substr(0, path.find(':'))))
        inputs[fmt::format("the commit of {}={}", key, path)] = commit_of(path, config);
    }
  }
  return inputs;
}

std::string changed_inputs(std::string_view earlier, const Json& now) {
  const Json before = try_parse_json(earlier, "a sweep's inputs");
  std::vector<std::string> names;
  for (const auto& item : now.items()) {
    if (before.contains(item.key()) && before[item.key()] != item.value()) names.push_back(item.key());
  }
  return join(names, " and ");
}

}  // namespace stridewise
