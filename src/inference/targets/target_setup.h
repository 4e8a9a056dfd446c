// From a config to all that compiling for its `target` depends on.
#pragma once

#include <string>
#include <vector>

#include "backends/xla/programs.h"
#include "base/process.h"
#include "config/config.h"
#include "xla/pjrt/plugin_file.h"
#include "xla/target.h"

namespace stridewise {

struct TargetSetup {
  xla::Target target;
  xla::PluginFile plugin;
  EnvironmentChanges environment;  ///< for the process that loads the plugin
  std::string model_name;
  xla::ProgramSpec spec;
  bool with_prefill = true;        ///< false if `inference_microbenchmark_stages` names only generate
  std::vector<std::string> notes;  ///< what is not done as asked, or is left out
};

/// Reads no weights and loads no plugin. Throws InputError for what cannot run on that target.
TargetSetup prepare_target(const Config& config);

}  // namespace stridewise
