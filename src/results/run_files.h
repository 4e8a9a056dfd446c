// Where a run's files go.
#pragma once

#include <filesystem>
#include <vector>

#include "base/json.h"
#include "measure/profile.h"

namespace stridewise {

/// `base_output_directory`; for a bucket, which this build cannot write to, `./maxtext_output` and a warning.
std::filesystem::path output_root(const Config& config);

std::filesystem::path run_folder(const Config& config);

/// `tensorboard_dir`, on this machine.
std::filesystem::path profile_folder(const Config& config);

/// Writes `config.yml`, without secrets, in the run's folder.
void save_config(const Config& config);

/// Writes `trace.json`, `operations.txt` and any XSpace for each profile, in its own folder below
/// `profile_folder`.
void save_profiles(const Config& config, const std::vector<Profile>& profiles);

/// Writes only `operations.txt`.
void save_operations(const Config& config, const Profile& profile);

/// Writes the result where `inference_microbenchmark_log_file_path` and `gcs_metrics` ask for it.
void save_requested_logs(const Config& config, const Json& document);

}  // namespace stridewise
