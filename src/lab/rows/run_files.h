// Where a run's files go.
#pragma once

#include <filesystem>

#include "base/json.h"
#include "config/config.h"

namespace stridewise {

/// `base_output_directory`; for a bucket, `./maxtext_output`, from where the run is uploaded.
std::filesystem::path output_root(const Config& config);

std::filesystem::path run_folder(const Config& config);

/// `tensorboard_dir`, on this machine.
std::filesystem::path profile_folder(const Config& config);

/// Writes `config.yml`, without secrets, in the run's folder.
void save_config(const Config& config);

/// Writes the result where `inference_microbenchmark_log_file_path` and `gcs_metrics` ask for it.
void save_requested_logs(const Config& config, const Json& document);

/// Throws InputError for a `gs://` address that could not be uploaded to.
void check_output_addresses(const Config& config);

/// These upload what has been written for a `gs://` address, if anything. They throw RunError with the
/// remedy.
void upload_run_folder(const Config& config);
void upload_requested_logs(const Config& config);

}  // namespace stridewise
