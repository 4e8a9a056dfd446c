#include "xla/options/settings.h"

namespace stridewise {

BackendSettings backend_settings(const Config& config) {
  BackendSettings settings{.backend = config.text("backend"),
                           .backend_demanded = config.demanded("backend"),
                           .hardware_demanded = config.demanded("hardware"),
                           .devices_demanded = config.demanded("device_count"),
                           .plugin = config.text("pjrt_plugin"),
                           .target = config.text("target"),
                           .threads = static_cast<int>(config.integer("threads")),
                           .needs_cudnn = config.text("attention") == "cudnn_flash_te",
                           .allow_fallback = config.flag("allow_fallback"),
                           .flags = {.defaults = config.text("flag_defaults"),
                                     .groups = config.list("flag_groups"),
                                     .several_slices = config.integer("num_slices") > 1,
                                     .words = config.text("compile_xla_flags"),
                                     .keys = config.compiler_flags()}};
  if (config.origin("hardware") != Origin::builtin) settings.hardware = config.text("hardware");
  if (config.origin("device_count") != Origin::builtin) settings.devices = config.integer("device_count");
  if (config.flag("dump_hlo")) settings.flags.dump_folder = config.text("dump_hlo_local_dir");
  return settings;
}

}  // namespace stridewise
