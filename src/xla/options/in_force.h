// The compiler options that the XLA back end runs under.
#pragma once

#include <string>

#include "base/process.h"
#include "config/config.h"
#include "xla/compile_options.h"
#include "xla/target.h"

namespace stridewise::xla {

struct OptionsInForce {
  /// XLA_FLAGS and LIBTPU_INIT_ARGS, to set before the plugin starts: the defaults under the user's own.
  EnvironmentChanges environment;
  /// What the config sets, typed as the plugin wants it. Points of one sweep may differ in these.
  CompileOptions per_compile;
  /// All of them as `--name=value` words, for results.
  std::string text;
};

/// For a target, or for a device that is present: then only the platform and a TPU's version are known.
/// Throws InputError for a flag that would end the process, and warns of one that cannot take effect.
///
/// Call it before the plugin is loaded, which is asked in a child, and then again for each point. Given a
/// config with its sweep axes, it checks all their flags at once. A point that needs other variables than the
/// plugin started with is an InputError.
OptionsInForce options_in_force(const Config& config, const Target& target);

}  // namespace stridewise::xla
