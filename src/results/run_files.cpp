#include "results/run_files.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <ctime>
#include <nlohmann/json.hpp>
#include <string>

#include "base/files.h"
#include "base/log.h"

namespace stridewise {
namespace {

// A bucket's address gives way to `local`.
std::filesystem::path local_path(const Config& config, std::string_view key,
                                 const std::filesystem::path& local) {
  const std::string path = config.text(key);
  if (path.find("://") == std::string::npos) return path;
  warn("this build does not upload to {}; writing to {} instead", path, local.string());
  return local;
}

// Where JAX's profiler writes below its folder, and so where TensorBoard and XProf look.
std::filesystem::path xplane_file() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("plugins/profile/{:%Y_%m_%d_%H_%M_%S}/{}.xplane.pb", fmt::localtime(std::time(nullptr)),
                     host.data());
}

}  // namespace

std::filesystem::path output_root(const Config& config) {
  return local_path(config, "base_output_directory", "./maxtext_output");
}

std::filesystem::path run_folder(const Config& config) {
  return output_root(config) / config.text("run_name");
}

void save_config(const Config& config) { write_file(run_folder(config) / "config.yml", config.to_yaml()); }

void save_operations(const Config& config, const Profile& profile) {
  write_file(profile_folder(config) / profile.name / "operations.txt", operation_table(profile));
}

void save_profiles(const Config& config, const std::vector<Profile>& profiles) {
  for (const Profile& profile : profiles) {
    const std::filesystem::path folder = profile_folder(config) / profile.name;
    write_file(folder / "trace.json", dump_json(trace_json(profile)));
    save_operations(config, profile);
    if (!profile.xspace.empty()) write_file(folder / xplane_file(), profile.xspace);
  }
}

std::filesystem::path profile_folder(const Config& config) { return run_folder(config) / "tensorboard"; }

void save_requested_logs(const Config& config, const Json& document) {
  constexpr std::string_view kLogKey = "inference_microbenchmark_log_file_path";
  const std::string text = dump_json(document, 2) + '\n';
  if (!config.text(kLogKey).empty())
    write_file(local_path(config, kLogKey, "./maxtext_output/result.json"), text);
  if (config.flag("gcs_metrics"))
    write_file(output_root(config) / (config.text("run_name") + "_results.txt"), text);
}

}  // namespace stridewise
