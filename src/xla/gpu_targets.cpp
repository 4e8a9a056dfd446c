#include "xla/gpu_targets.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace stridewise::xla {
namespace {

constexpr std::string_view kH100Config = R"(gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 shared_memory_per_block: 49152
  shared_memory_per_core: 233472 threads_per_core_limit: 2048 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 85049802752 shared_memory_per_block_optin: 232448
  cuda_compute_capability { major: 9 minor: 0 }
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
}
platform_name: "CUDA"
dnn_version_info { major: 9 minor: 22 patch: 0 }
runtime_version { major: 12 minor: 9 }
device_description_str: "NVIDIA H100 80GB HBM3"
)";

constexpr size_t kLargestTargetFile = 1'000'000;

// Enough to choose compiler options. To compile for one takes its target file.
constexpr std::array<std::string_view, 17> kGpusKnownByName = {
    "v100", "t4",   "a10",  "a10g",  "a30",  "a40",  "a100",  "a6000", "l4",
    "l40",  "l40s", "h200", "gh200", "b200", "b300", "gb200", "gb300"};

/// The number after `field:` in a proto's text; 0 if there is none.
int64_t proto_number(std::string_view proto, std::string_view field) {
  for (const std::string& line : split(proto, '\n')) {
    const std::string_view code = std::string_view(line).substr(0, line.find('#'));
    const size_t at = code.find(field);
    if (at == std::string_view::npos) continue;
    const size_t digits = std::min(code.find_first_not_of(" \t:", at + field.size()), code.size());
    int64_t number = 0;
    std::from_chars(code.data() + digits, code.data() + code.size(), number);
    return number;
  }
  return 0;
}

Target gpu_with_config(std::string name, std::string_view config) {
  return {.platform = Platform::cuda,
          .name = std::move(name),
          .memory_bytes = proto_number(config, "device_memory_size"),
          .gpu_config = std::string(config)};
}

}  // namespace

std::optional<Target> gpu_named(std::string_view name) {
  if (name == "h100") return gpu_with_config("h100", kH100Config);
  if (std::ranges::find(kGpusKnownByName, name) == kGpusKnownByName.end()) return std::nullopt;
  return Target{.platform = Platform::cuda, .name = std::string(name)};
}

Target gpu_from_file(const fs::path& path) {
  Target target = gpu_with_config(path.string(), read_text(path, kLargestTargetFile));
  if (target.gpu_config.find("gpu_device_info") == std::string::npos || target.memory_bytes <= 0) {
    throw InputError(
        "{} is not a GPU's target file: it needs gpu_device_info with a device_memory_size; use the "
        "gpu_target_config.pbtxt of an XLA dump made on that GPU",
        path.string());
  }
  if (target.gpu_config.find("cuda_compute_capability") == std::string::npos) {
    throw InputError("{} has no cuda_compute_capability; only NVIDIA's GPUs can be targets", path.string());
  }
  return target;
}

}  // namespace stridewise::xla
