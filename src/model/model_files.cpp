#include "model/model_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

ModelFiles folder_model(std::string_view name, const fs::path& folder) {
  ModelFiles files = {.name = std::string(name), .folder = folder};
  if (find_file(files, "config.json") && !files_ending_in(folder, ".safetensors").empty()) return files;

  std::vector<std::string> choices;
  for (const auto& path : files_ending_in(folder, ".gguf")) {
    const std::string file = path.filename().string();
    const bool is_later_part =
        file.find("-of-0") != std::string::npos && file.find("-00001-of-") == std::string::npos;
    if (!is_later_part) choices.push_back(file);
  }
  if (choices.size() > 1) {
    throw InputError("{} holds several GGUF files; name one of them: {}", name, join(choices, ", "));
  }
  if (!choices.empty()) files.gguf = choices.front();
  return files;
}

ModelFiles file_model(std::string_view name, const fs::path& path) {
  const std::string file = path.filename().string();
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const bool stands_for_folder = file == "config.json" || file == "model.safetensors" ||
                                 file == "model.safetensors.index.json" || file.starts_with("model-0");
  return {.name = std::string(name),
          .folder = folder,
          .gguf = stands_for_folder && !file.ends_with(".gguf") ? "" : file};
}

/// Splits `owner/name/file.gguf`. Gives nothing for what can only have been meant as a path.
std::optional<ModelFiles> hub_model(std::string_view name, std::string_view hub_token) {
  std::string_view id = name;
  std::string_view gguf;
  if (to_lower(name).ends_with(".gguf")) {
    if (std::ranges::count(name, '/') < 2) return std::nullopt;
    id = name.substr(0, name.find('/', name.find('/') + 1));
    gguf = name.substr(id.size() + 1);
    if (!stays_in_folder(gguf) || is_folder(id)) return std::nullopt;
  }
  if (!is_hub_id(id)) return std::nullopt;
  return ModelFiles{.name = std::string(name),
                    .hub = HubRepo{std::string(id), hub_settings(process_environment(), hub_token)},
                    .gguf = std::string(gguf)};
}

}  // namespace

ModelSettings model_settings(const Config& config) {
  const std::string model = config.text("model");
  const std::string checkpoint = config.text("load_parameters_path");
  if (!model.empty() && !checkpoint.empty() && model != checkpoint && config.demanded("model") &&
      config.demanded("load_parameters_path")) {
    throw InputError("model={} and load_parameters_path={} name different weights; give one of them", model,
                     checkpoint);
  }
  const bool takes_checkpoint =
      !checkpoint.empty() && (model.empty() || config.demanded("load_parameters_path"));
  return {takes_checkpoint ? checkpoint : model, config.text("hf_access_token")};
}

ModelFiles locate_model(std::string_view name, std::string_view hub_token) {
  if (name.starts_with("gs://")) reject_orbax(name);
  if (name.find("://") != std::string_view::npos) {
    throw InputError("{} is an address; give a hub id (owner/name or owner/name/file.gguf) or a local path",
                     name);
  }
  const fs::path path = expand_home(name);
  std::error_code error;
  const auto status = fs::status(path, error);
  if (fs::is_directory(status)) return folder_model(name, path);
  if (fs::exists(status)) return file_model(name, path);
  if (auto files = hub_model(name, hub_token)) return *files;
  throw InputError("{}: {}; give a model's folder, a GGUF file or a hub id (owner/name)", name,
                   error.message());
}

std::optional<fs::path> find_file(const ModelFiles& files, std::string_view name, Lookup lookup) {
  if (files.hub) return hub_file(*files.hub, name, lookup);
  fs::path path = files.folder / name;
  std::error_code error;
  // A broken link counts as there, so that reading it gives an error that names it.
  if (fs::exists(fs::symlink_status(path, error))) return path;
  return std::nullopt;
}

fs::path gguf_path(const ModelFiles& files) {
  if (auto path = find_file(files, files.gguf, Lookup::certain)) return *path;
  throw InputError("{} is neither a local file nor a file on the hub; check its spelling and case",
                   files.name);
}

std::vector<fs::path> files_ending_in(const fs::path& folder, std::string_view ending) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.ends_with(ending) && !name.starts_with('.')) paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace stridewise
