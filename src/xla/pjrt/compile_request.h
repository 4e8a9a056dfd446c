#pragma once

#include <span>
#include <string>

#include "xla/compile_options.h"
#include "xla/pjrt/surroundings.h"

namespace stridewise::xla {

/// What every compilation by this plugin needs.
CompileOptions plugin_defaults(const PluginFile& plugin, PluginUse use);

/// A serialized CompileOptionsProto: one replica, with partition i on the device `device_ids[i]`.
std::string compile_request(std::span<const int> device_ids, CompileOptions options,
                            const CompileOptions& defaults);

}  // namespace stridewise::xla
