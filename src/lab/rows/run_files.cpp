#include "lab/rows/run_files.h"

#include "base/bucket.h"
#include "base/log.h"

namespace stridewise {
namespace {

OutputPlace output_place(const Config& config, std::string_view key, const fs::path& for_address) {
  const std::string given = config.text(key);
  if (given.find("://") == std::string::npos) return {given, given};
  if (is_bucket_address(given)) {
    check_bucket_address(given, key);
  } else {
    warn("only gs:// addresses are uploaded to, not {}; writing to {} instead", given, for_address.string());
  }
  return {given, for_address};
}

void upload_if_present(const OutputPlace& root, const std::string& name) {
  if (is_bucket_address(root.given) && fs::exists(root.local / name))
    upload_to_bucket(root.local / name, address_below(root.given, name));
}

std::string metrics_name(const RunFiles& files) { return files.name + "_results.txt"; }

}  // namespace

RunFiles run_files(const Config& config) {
  return {
      .root = output_place(config, "base_output_directory", "./maxtext_output"),
      .name = config.text("run_name"),
      .is_named_by_clock = config.origin("run_name") == Origin::derived,
      .log = output_place(config, "inference_microbenchmark_log_file_path", "./maxtext_output/result.json"),
      .gcs_metrics = config.flag("gcs_metrics"),
      .history_file = config.text("history_file")};
}

std::string claim_run_name(const RunFiles& files) {
  if (!files.is_named_by_clock) return files.name;
  std::error_code error;  // the first write reports it
  fs::create_directories(files.folder().parent_path(), error);
  for (int count = 1;; ++count) {
    std::string name = count == 1 ? files.name : fmt::format("{}-{}", files.name, count);
    if (fs::create_directory(files.root.local / name, error) || error) return name;
  }
}

void save_config(const Config& config) {
  write_file(run_files(config).folder() / "config.yml", config.to_yaml());
}

void save_requested_logs(const RunFiles& files, const Json& document) {
  const std::string text = dump_json(document, 2) + '\n';
  if (!files.log.given.empty()) write_file(files.log.local, text);
  if (files.gcs_metrics) write_file(files.root.local / metrics_name(files), text);
}

void upload_run_folder(const RunFiles& files) { upload_if_present(files.root, files.name); }

void upload_requested_logs(const RunFiles& files) {
  if (files.gcs_metrics) upload_if_present(files.root, metrics_name(files));
  if (is_bucket_address(files.log.given) && fs::exists(files.log.local))
    upload_to_bucket(files.log.local, files.log.given);
}

}  // namespace stridewise
