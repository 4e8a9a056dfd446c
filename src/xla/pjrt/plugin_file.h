// Finding PJRT plugins and accelerators. Nothing here loads a plugin.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "xla/target.h"

namespace stridewise::xla {

struct PluginFile {
  Platform platform = Platform::cpu;
  fs::path path;
  std::string version;  ///< of its wheel: "libtpu 0.0.42.1"; empty if unknown
};

/// What pip installs to run on the platform, in the versions that scripts/common.sh fetches and the tests
/// run.
std::vector<std::string> tested_wheels(Platform platform);

/// Looks in the active Python environment, then where set-up puts plugins.
std::optional<PluginFile> find_plugin(Platform platform);

/// `given`, the key `pjrt_plugin`, or else the one found. Throws InputError with the pip command.
PluginFile require_plugin(Platform platform, const fs::path& given = {});

/// The plugin in a file that the user named, whatever its platform. One that is neither libtpu nor CUDA's
/// counts as `cpu`, which asks nothing special of it. Throws InputError if the file is no plugin.
PluginFile describe_plugin(const fs::path& path);

/// The kind of accelerator that this machine has, from its device files. `root` holds `dev` and `sys`.
std::optional<Platform> attached_accelerator(const fs::path& root = "/");

/// As in `Target::version`; empty without a TPU.
std::string attached_tpu_version(const fs::path& root = "/");

}  // namespace stridewise::xla
