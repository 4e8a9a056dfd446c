#include "inference/backend.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/xla/xla_backend.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "config/keys.h"
#include "inference/engine_report.h"
#include "xla/options/in_force.h"

namespace stridewise {
namespace {

using xla::Platform;

Platform platform_of_hardware(std::string_view hardware) {
  if (hardware == "cpu") return Platform::cpu;
  return hardware == "tpu" ? Platform::tpu : Platform::cuda;
}

// `backend=auto` makes do with the processor when the accelerator's plugin is missing.
std::optional<xla::PluginFile> accelerator_plugin(Platform platform, const BackendSettings& settings) {
  try {
    return xla::require_plugin(platform);
  } catch (const InputError& missing) {
    if (settings.backend == "xla" || settings.hardware_demanded) throw;
    report_fallback(fmt::format("running on the processor, since {}", missing.what()),
                    settings.allow_fallback);
    return std::nullopt;
  }
}

std::optional<xla::PluginFile> preferred_plugin(const BackendSettings& settings) {
  if (!settings.plugin.empty()) {
    if (settings.backend == "cpu")
      throw InputError("backend=cpu uses no plugin: leave out pjrt_plugin, or use backend=xla");
    return xla::describe_plugin(settings.plugin);
  }
  if (settings.backend == "cpu") return std::nullopt;
  static const std::optional<Platform> attached = xla::attached_accelerator();
  if (attached && settings.hardware != "cpu") return accelerator_plugin(*attached, settings);
  if (settings.backend == "xla" || settings.devices > 1) return xla::require_plugin(Platform::cpu);
  return std::nullopt;
}

void check_hardware(const BackendSettings& settings, Platform platform) {
  const std::string& hardware = settings.hardware;
  if (hardware == "gpu_multiprocess" && settings.hardware_demanded) {
    throw InputError(
        "hardware=gpu_multiprocess is not built: one process drives all of a host's GPUs, so use "
        "hardware=gpu");
  }
  if (hardware.empty() || platform_of_hardware(hardware) == platform) return;
  const char* found = platform == Platform::cpu ? "processor" : platform == Platform::tpu ? "TPU" : "GPU";
  if (settings.hardware_demanded) {
    throw InputError(
        "hardware={} is asked for, but this would run on the {}: leave it out, or use `estimate` with "
        "target= to compile for hardware that is not here",
        hardware, found);
  }
  note("the config says `hardware: {}`; using this machine's {} instead", hardware, found);
}

void check_target(const std::string& target, Platform platform) {
  if (target.empty() || xla::parse_target(target).platform == platform) return;
  throw InputError(
      "target={} is not on this machine, so nothing can run on it: `estimate` and `sweep` compile for it, "
      "and other commands need it left out",
      target);
}

void require_one_device(const Config& config) {
  const auto require_one = [&](std::string_view key) {
    if (config.integer(key) <= 1) return;
    throw InputError(
        "{}={} needs several devices, and the cpu back end is one: set it to 1, or use backend=xla with "
        "device_count",
        key, config.text(key));
  };
  require_one("device_count");
  for (const std::string_view key : kBuiltMeshKeys) require_one(key);
}

// Defaults depend on a TPU's version, and must be set before its plugin can be asked.
xla::Target attached_target(const BackendSettings& settings, Platform platform) {
  if (!settings.target.empty()) return xla::parse_target(settings.target);
  return {.platform = platform, .version = platform == Platform::tpu ? xla::attached_tpu_version() : ""};
}

}  // namespace

std::optional<xla::PluginFile> choose_plugin(const Config& config) {
  config.refuse_unbuilt_parallelism();
  const BackendSettings settings = backend_settings(config);
  std::optional<xla::PluginFile> plugin = preferred_plugin(settings);
  const Platform platform = plugin ? plugin->platform : Platform::cpu;
  check_target(settings.target, platform);
  check_hardware(settings, platform);
  if (platform != Platform::cuda && settings.needs_cudnn) {
    throw InputError(
        "attention=cudnn_flash_te needs an NVIDIA GPU and the xla back end: use attention=flash");
  }
  if (plugin) return plugin;
  require_one_device(config);
  if (settings.flags.dump_folder) note("dump_hlo has nothing to dump on the cpu back end; use backend=xla");
  for (const std::string& key : config.demanded_keys()) {
    if (is_compiler_flag(key) || key == "compile_xla_flags" || key.starts_with("flag_"))
      note("{} has no effect on the cpu back end, which has no compiler; use backend=xla", key);
  }
  return std::nullopt;
}

Backend& open_backend(const Config& config) {
  const std::optional<xla::PluginFile> plugin = choose_plugin(config);
  if (!plugin) return cpu::backend();

  // Never destroyed: a plugin's threads may still be at work while the process ends.
  static auto& opened = *new std::map<std::tuple<fs::path, int, int>, std::unique_ptr<Backend>>;
  const BackendSettings settings = backend_settings(config);
  const int asked = settings.devices.value_or(1);
  xla::ClientOptions options;
  if (plugin->platform == Platform::cpu) options = {asked, settings.threads};
  std::unique_ptr<Backend>& backend = opened[{plugin->path, options.cpu_devices, options.cpu_threads}];
  if (!backend) {
    std::optional<xla::ProgramStore> store = xla::users_program_store();
    change_environment(
        xla::options_in_force(config, attached_target(settings, plugin->platform)).environment);
    backend = xla::make_backend(xla::open_client(*plugin, options), std::move(store));
  }
  if (settings.devices && backend->devices() != asked) {
    throw InputError(
        "device_count={}, but the {} plugin has {}: leave the key out, or choose devices by the plugin's own "
        "variable, such as CUDA_VISIBLE_DEVICES",
        asked, xla::platform_name(plugin->platform), backend->devices());
  }
  return *backend;
}

WeightSettings run_weight_settings(const Config& config) {
  const std::optional<xla::PluginFile> plugin = choose_plugin(config);
  return plugin ? xla_weight_settings(config, plugin->platform) : weight_settings(config);
}

WeightSettings xla_weight_settings(const Config& config, Platform platform) {
  WeightSettings settings = weight_settings(config);
  if (platform != Platform::cuda || !settings.scan_layers || config.demanded("scan_layers")) return settings;
  note("on a GPU the layers are unrolled, for faster steps; the argument scan_layers=true compiles sooner");
  settings.scan_layers = false;
  return settings;
}

EngineSettings run_settings(const Config& config) {
  const std::optional<xla::PluginFile> plugin = choose_plugin(config);
  if (!plugin) return engine_settings(config);
  return xla_run_settings(config, attached_target(backend_settings(config), plugin->platform),
                          open_backend(config).devices());
}

EngineSettings xla_run_settings(const Config& config, const xla::Target& target, int devices) {
  if (target.platform == Platform::cuda && spread_over(weight_settings(config).parallelism, devices).fsdp > 1)
    note(
        "ici_fsdp_parallelism makes GPUs copy weights in every step; ici_fsdp_parallelism=1 "
        "ici_tensor_parallelism=-1 does not");
  EngineSettings settings = engine_settings(config, devices);
  xla::OptionsInForce options = xla::options_in_force(config, target);
  settings.compile_options = std::move(options.per_compile);
  settings.options_text = std::move(options.text);
  settings.dump_folder = backend_settings(config).flags.dump_folder.value_or("");
  return settings;
}

}  // namespace stridewise
