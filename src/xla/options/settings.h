// What a config says of where to run and how to compile, as plain data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/config.h"

namespace stridewise {

struct FlagSettings {
  std::string defaults;  ///< `now`, `2024` or `none`
  std::vector<std::string> groups;
  bool several_slices = false;
  std::string words;  ///< `compile_xla_flags`
  Overrides keys;     ///< flags that are keys of their own
  std::optional<std::string> dump_folder;
};

struct BackendSettings {
  std::string backend;
  bool backend_demanded = false;
  std::string hardware;  ///< empty if nobody gave it
  bool hardware_demanded = false;
  std::optional<int> devices;  ///< likewise
  bool devices_demanded = false;
  std::string plugin;  ///< its file; empty to look for one
  std::string target;  ///< empty for this machine
  int threads = 0;     ///< 0 leaves it to the plugin
  bool needs_cudnn = false;
  bool allow_fallback = true;
  FlagSettings flags;
};

BackendSettings backend_settings(const Config& config);

}  // namespace stridewise
