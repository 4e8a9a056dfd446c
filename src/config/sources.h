// The sources of a config, read and type-checked but not yet combined.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "config/config.h"

namespace stridewise {

/// A config file and its chain of `base_config` files.
struct ConfigFiles {
  Layer layer;
  std::vector<fs::path> folders;  ///< of each file, the given one first
};

struct Preset {
  std::string model_name = "default";
  std::string file;  ///< for messages; empty if no preset has this name
  Layer layer;
};

struct ConfigSources {
  ConfigFiles files;
  Preset preset;
  Layer demands;            ///< `M_` variables and arguments
  std::string jobset_name;  ///< these two name a run that has no name
  std::string start_time;
};

ConfigFiles read_config_files(const fs::path& path);

/// From `models/NAME.yml` in or beside one of the folders, or else built in.
Preset find_preset(const std::string& model_name, std::span<const fs::path> folders);

/// Reads `[CONFIG.yml] [key=value ...]` and the environment.
ConfigSources read_sources(std::span<const std::string> arguments, const Environment& environment);

/// Combines the sources, derives keys and checks them against each other. Brings `sources.preset` up to date.
Layer resolve(ConfigSources& sources);

}  // namespace stridewise
