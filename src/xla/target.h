// An accelerator named by the `target` key, to compile for without having it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stridewise::xla {

enum class Platform { cpu, cuda, tpu };

constexpr std::string_view platform_name(Platform platform) {
  return platform == Platform::cpu ? "cpu" : platform == Platform::cuda ? "cuda" : "tpu";
}

struct Target {
  Platform platform = Platform::cpu;
  std::string name;          ///< in one spelling: "v5litepod-4", "h100"
  std::string version;       ///< of a TPU: v3, v4, v5litepod, v5p, v6e or 7x. Empty for a GPU
  int devices = 1;           ///< as XLA counts them, in one slice
  int64_t memory_bytes = 0;  ///< of one device

  std::string topology;     ///< libtpu's name for the slice, "v6e:2x4"; empty if it cannot compile for it
  std::string chip_config;  ///< libtpu's `chip_config_name`
  std::string gpu_config;   ///< a GpuTargetConfigProto as text; empty for a GPU that is known only by name
};

/// Reads every spelling of a TPU instance type, a GPU's name with an optional count (`h100-8`), or the path
/// of a GPU's target file, also with a count (`FILE:8`). Throws InputError for anything else.
Target parse_target(std::string_view text);

/// Throws InputError for a target that is good only for choosing options.
void require_compilable(const Target& target);

}  // namespace stridewise::xla
