#include "xla/pjrt/plugin_file.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/shell.h"
#include "xla/pjrt/library_file.h"
#include "xla/pjrt/package_folders.h"

namespace stridewise::xla {
namespace {

struct Wheel {
  Platform platform;
  std::string_view name;  ///< as its dist-info folder spells it
  std::string_view file;
};

// Within a platform, the preferred one first.
constexpr std::array<Wheel, 5> kWheels = {{
    {Platform::cpu, "xla_cpu_pjrt", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"},
    {Platform::cuda, "jax_cuda13_pjrt", "jax_plugins/xla_cuda13/xla_cuda_plugin.so"},
    {Platform::cuda, "jax_cuda12_pjrt", "jax_plugins/xla_cuda12/xla_cuda_plugin.so"},
    {Platform::tpu, "libtpu", "libtpu/libtpu.so"},
    {Platform::tpu, "libtpu_nightly", "libtpu/libtpu.so"},
}};

std::string pip_command(Platform platform) {
  std::vector<std::string> wheels = tested_wheels(platform);
  if (platform == Platform::cuda && attached_accelerator() != Platform::cuda) {
    // Compiling alone needs none of the large libraries.
    wheels = {wheels.front(), "nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88",
              "nvidia-cuda-runtime==13.0.96"};
  }
  return "pip install " + shell_line(wheels);
}

// "libtpu 0.0.42.1", from the folder libtpu-0.0.42.1.dist-info beside the package.
std::string wheel_version(const fs::path& plugin) {
  const std::string path = plugin.string();
  for (const Wheel& wheel : kWheels) {
    if (!path.ends_with(fmt::format("/{}", wheel.file))) continue;
    const fs::path packages = path.substr(0, path.size() - wheel.file.size());
    for (const fs::path& record : entries_starting(packages, fmt::format("{}-", wheel.name))) {
      if (record.extension() != ".dist-info") continue;
      std::string version = record.stem().string();
      version[wheel.name.size()] = ' ';
      std::ranges::replace(version, '_', '-');
      return version;
    }
  }
  return "";
}

PluginFile plugin_at(Platform platform, const fs::path& path) {
  const fs::path absolute = fs::absolute(path);  // dlopen would search for a bare name
  return {platform, absolute, wheel_version(absolute)};
}

Platform platform_of(const RandomAccessFile& library) {
  for (const Wheel& wheel : kWheels) {
    if (library.path().filename() == fs::path(wheel.file).filename()) return wheel.platform;
  }
  if (contains_text(library, "libtpu_lockfile")) return Platform::tpu;
  if (contains_text(library, "cuDevicePrimaryCtxRetain")) return Platform::cuda;
  return Platform::cpu;
}

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

struct TpuChip {
  std::string_view pci_id;
  std::string_view version;
};

// The first id is also v2's, and the second that of a variant of v4.
constexpr std::array<TpuChip, 7> kTpuChips = {{{"0x0027", "v3"},
                                               {"0x0056", "v4"},
                                               {"0x005e", "v4"},
                                               {"0x0062", "v5p"},
                                               {"0x0063", "v5litepod"},
                                               {"0x006f", "v6e"},
                                               {"0x0076", "7x"}}};

}  // namespace

std::vector<std::string> tested_wheels(Platform platform) {
  if (platform == Platform::cpu) return {"xla-cpu-pjrt==0.0.1"};
  if (platform == Platform::tpu) return {"libtpu==0.0.42.1"};
  return {"jax-cuda13-pjrt==0.10.2", "jax-cuda13-plugin[with-cuda]==0.10.2"};
}

std::optional<PluginFile> find_plugin(Platform platform) {
  if (const std::string named = environment_value("TPU_LIBRARY_PATH");
      platform == Platform::tpu && !named.empty()) {
    if (is_present(named)) return plugin_at(platform, named);
    warn("TPU_LIBRARY_PATH is ignored: {} does not exist", named);
  }
  for (const fs::path& folder : package_folders()) {
    for (const Wheel& wheel : kWheels) {
      if (wheel.platform == platform && is_present(folder / wheel.file))
        return plugin_at(platform, folder / wheel.file);
    }
  }
  return std::nullopt;
}

PluginFile require_plugin(Platform platform, const fs::path& given) {
  const auto plugin = given.empty() ? find_plugin(platform) : describe_plugin(given);
  if (!plugin) {
    throw InputError(
        "XLA's {} plugin is not in the active Python environment. Name its file with pjrt_plugin, or run: {}",
        platform_name(platform), pip_command(platform));
  }
  if (plugin->platform != platform) {
    throw InputError("pjrt_plugin {} is a {} plugin, but this needs the {} one. Leave the key out, after: {}",
                     given.string(), platform_name(plugin->platform), platform_name(platform),
                     pip_command(platform));
  }
  return *plugin;
}

PluginFile describe_plugin(const fs::path& path) {
  const fs::path file = expand_home(path.string());
  if (std::error_code error; !fs::is_regular_file(file, error)) {
    throw InputError("pjrt_plugin {} {}. Name the plugin's .so file, or leave the key out to have it found",
                     file.string(), is_present(file) ? "is not a file" : "does not exist");
  }
  const RandomAccessFile library(file);
  if (!exports_symbol(library, "GetPjrtApi")) {
    throw InputError(
        "{} is not a PJRT plugin: that is a complete shared library that exports GetPjrtApi, such as "
        "libtpu.so",
        file.string());
  }
  return plugin_at(platform_of(library), file);
}

std::string attached_tpu_version(const fs::path& root) {
  for (const fs::path& device : entries_starting(root / "sys/bus/pci/devices", "")) {
    if (first_word(device / "vendor") != "0x1ae0")
      continue;  // Google, whose other devices are network cards and disks
    const auto chip = std::ranges::find(kTpuChips, first_word(device / "device"), &TpuChip::pci_id);
    if (chip != kTpuChips.end()) return std::string(chip->version);
  }
  return "";
}

std::optional<Platform> attached_accelerator(const fs::path& root) {
  if (!attached_tpu_version(root).empty()) return Platform::tpu;
  // A container may be given any of a host's GPUs, and so have no nvidia0.
  for (const fs::path& device : entries_starting(root / "dev", "nvidia")) {
    if (device.filename().string().find_first_of("0123456789") == std::string_view("nvidia").size())
      return Platform::cuda;
  }
  // Under WSL one device stands for every maker's GPU, and only NVIDIA's bring this library.
  if (is_present(root / "dev/dxg") && is_present(root / "usr/lib/wsl/lib/libcuda.so.1"))
    return Platform::cuda;
  return std::nullopt;
}

}  // namespace stridewise::xla
