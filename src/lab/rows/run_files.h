// Where a run's files go.
#pragma once

#include <string>

#include "base/files.h"
#include "base/json.h"
#include "config/config.h"

namespace stridewise {

/// What `tune` concluded and its rough trials, in the run's folder.
inline constexpr const char* kTuningFile = "tuning.json";

/// A place that the user named. What is meant for a bucket is written on this machine first.
struct OutputPlace {
  std::string given;
  fs::path local;
};

struct RunFiles {
  OutputPlace root;  ///< `base_output_directory`
  std::string name;
  bool is_named_by_clock = false;  ///< so the next run of the same command has another name
  OutputPlace log;                 ///< of the result; empty for none
  bool gcs_metrics = false;        ///< MaxText's key for a copy of the result in the root
  std::string history_file;        ///< empty for the default place

  fs::path folder() const { return root.local / name; }
  fs::path profile_folder() const { return folder() / "tensorboard"; }
};

/// Throws InputError for a `gs://` address that could not be uploaded to.
RunFiles run_files(const Config& config);

/// The run's name. One from the clock is made unique, with `-2` and so on, by creating its folder.
std::string claim_run_name(const RunFiles& files);

/// Writes `config.yml`, without secrets, in the run's folder.
void save_config(const Config& config);

/// Writes the result to the log and for `gcs_metrics`, if they are asked for.
void save_requested_logs(const RunFiles& files, const Json& document);

/// These upload what has been written for a `gs://` address, if anything. They throw RunError with the
/// remedy.
void upload_run_folder(const RunFiles& files);
void upload_requested_logs(const RunFiles& files);

}  // namespace stridewise
