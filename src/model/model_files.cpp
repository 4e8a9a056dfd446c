#include "model/model_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/diagnosis.h"
#include "model/hub_gguf.h"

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

struct HubName {
  std::string_view id;
  std::string_view file;
  std::optional<std::string_view> tag;
};

/// Splits `owner/name:TAG` and `owner/name/file.gguf`. Gives nothing for what can only have been meant as a
/// path.
std::optional<HubName> parse_hub_name(std::string_view name) {
  for (const std::string_view host : {"hf.co/", "huggingface.co/"}) {
    if (to_lower(name).starts_with(host)) name.remove_prefix(host.size());
  }
  const size_t colon = name.find(':');
  if (is_hub_id(name.substr(0, colon)) && colon != std::string_view::npos)
    return HubName{.id = name.substr(0, colon), .tag = name.substr(colon + 1)};
  HubName parts = {.id = name};
  if (to_lower(name).ends_with(".gguf")) {
    if (std::ranges::count(name, '/') < 2) return std::nullopt;
    parts.id = name.substr(0, name.find('/', name.find('/') + 1));
    parts.file = name.substr(parts.id.size() + 1);
    if (!stays_in_folder(parts.file) || is_folder(parts.id)) return std::nullopt;
  }
  return is_hub_id(parts.id) ? std::optional(parts) : std::nullopt;
}

ModelFiles hub_model(std::string_view name, const HubName& parts, std::string_view hub_token) {
  const HubRepo repo = {std::string(parts.id), hub_settings(process_environment(), hub_token)};
  if (!parts.file.empty()) return {.name = std::string(name), .hub = repo, .gguf = std::string(parts.file)};
  const GgufChoice choice = parts.tag ? tagged_gguf(repo, *parts.tag) : untagged_gguf(repo);
  return {.name = std::string(name), .hub = repo, .gguf = choice.file, .tag_record = choice.record};
}

[[noreturn]] void reject_absent_gguf(const ModelFiles& files) {
  throw InputError("{} is neither a local file nor a file on the hub; check its spelling and case",
                   files.name);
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
    throw InputError(
        "{} is an address; give a hub id (owner/name, owner/name:Q4_K_M or owner/name/file.gguf) or a local "
        "path",
        name);
  }
  const fs::path path = expand_home(name);
  std::error_code error;
  const auto status = fs::status(path, error);
  if (fs::is_directory(status)) return folder_model(name, path);
  if (fs::exists(status)) return file_model(name, path);
  if (const auto parts = parse_hub_name(name)) return hub_model(name, *parts, hub_token);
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
  const auto path = find_file(files, files.gguf, Lookup::certain);
  if (!path) reject_absent_gguf(files);
  remember_choice({files.gguf, files.tag_record});
  return *path;
}

std::shared_ptr<const ByteSource> open_file(const ModelFiles& files, std::string_view name, Fetch fetch) {
  if (files.hub && fetch == Fetch::on_read) return hub_bytes(*files.hub, name);
  const auto path = find_file(files, name, Lookup::certain);
  return path ? std::make_shared<const RandomAccessFile>(*path) : nullptr;
}

std::shared_ptr<const ByteSource> open_gguf(const ModelFiles& files, Fetch fetch) {
  if (fetch == Fetch::whole) return std::make_shared<const RandomAccessFile>(gguf_path(files));
  auto source = open_file(files, files.gguf, fetch);
  if (!source) reject_absent_gguf(files);
  return source;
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
