#include "lab/rows/run_files.h"

#include <nlohmann/json.hpp>
#include <string>

#include "base/bucket.h"
#include "base/files.h"
#include "base/log.h"

namespace stridewise {
namespace {

constexpr std::string_view kLogKey = "inference_microbenchmark_log_file_path";

// An address gives way to `local`.
std::filesystem::path local_path(const Config& config, std::string_view key,
                                 const std::filesystem::path& local) {
  const std::string path = config.text(key);
  if (path.find("://") == std::string::npos) return path;
  if (!is_bucket_address(path))
    warn("only gs:// addresses are uploaded to, not {}; writing to {} instead", path, local.string());
  return local;
}

std::filesystem::path log_file(const Config& config) {
  return local_path(config, kLogKey, "./maxtext_output/result.json");
}

// Of something in the output's root.
void upload_if_present(const Config& config, const std::string& name) {
  const std::string root = config.text("base_output_directory");
  if (is_bucket_address(root) && std::filesystem::exists(output_root(config) / name))
    upload_to_bucket(output_root(config) / name, address_below(root, name));
}

}  // namespace

std::filesystem::path output_root(const Config& config) {
  return local_path(config, "base_output_directory", "./maxtext_output");
}

std::filesystem::path run_folder(const Config& config) {
  return output_root(config) / config.text("run_name");
}

void save_config(const Config& config) { write_file(run_folder(config) / "config.yml", config.to_yaml()); }

std::filesystem::path profile_folder(const Config& config) { return run_folder(config) / "tensorboard"; }

void save_requested_logs(const Config& config, const Json& document) {
  const std::string text = dump_json(document, 2) + '\n';
  if (!config.text(kLogKey).empty()) write_file(log_file(config), text);
  if (config.flag("gcs_metrics"))
    write_file(output_root(config) / (config.text("run_name") + "_results.txt"), text);
}

void check_output_addresses(const Config& config) {
  for (const std::string_view key : {std::string_view("base_output_directory"), kLogKey}) {
    if (is_bucket_address(config.text(key))) check_bucket_address(config.text(key), key);
  }
}

void upload_run_folder(const Config& config) { upload_if_present(config, config.text("run_name")); }

void upload_requested_logs(const Config& config) {
  if (config.flag("gcs_metrics")) upload_if_present(config, config.text("run_name") + "_results.txt");
  if (is_bucket_address(config.text(kLogKey)) && std::filesystem::exists(log_file(config)))
    upload_to_bucket(log_file(config), config.text(kLogKey));
}

}  // namespace stridewise
