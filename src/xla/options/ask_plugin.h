// What an installed plugin makes of flags. A bad flag ends the process, so each question goes to a child.
//
// Answers are remembered. A plugin that this process has loaded has read its flags for good, so it only gives
// the answers that it gave before. All of these throw RunError if the plugin does not start at all.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "xla/options/flag_words.h"
#include "xla/pjrt/plugin_file.h"

namespace stridewise::xla {

enum class Reply { unasked, accepted, unknown_flag, bad_value };

struct PluginAnswer {
  Reply reply = Reply::unasked;
  std::string reason;  ///< the plugin's own words for a refusal, if it gave any

  bool refused() const { return reply == Reply::unknown_flag || reply == Reply::bad_value; }
};

/// An answer for each flag. The child stops once it has read them, so it dumps nothing and takes no device.
std::vector<PluginAnswer> ask_plugin(const PluginFile& plugin, Channel channel, std::span<const Flag> flags);

/// How a flag can be given to a single compilation.
enum class OptionForm { unasked, text, boolean, start_up_only };

OptionForm ask_option_form(const PluginFile& plugin, const Flag& flag);

/// Whether this process has loaded the plugin.
bool is_loaded(const PluginFile& plugin);

/// "libtpu 0.0.42.1", or the file where the version is unknown.
std::string plugin_label(const PluginFile& plugin);

}  // namespace stridewise::xla
