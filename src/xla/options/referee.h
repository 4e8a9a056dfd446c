// Judging flags: by a plugin where one can be asked, and otherwise by the catalogue.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "xla/options/ask_plugin.h"
#include "xla/options/findings.h"

namespace stridewise::xla {

class Referee {
 public:
  /// With no plugin, the catalogue answers.
  Referee() = default;
  /// A plugin answers for XLA_FLAGS, and libtpu for its own variable too. The earlier of two has the say.
  explicit Referee(std::span<const PluginFile> plugins);

  /// Puts these flags to the plugins at once, which spares a child for each.
  void hear(const SourcedFlags& flags);

  /// Whether the flag is read only from the other variable.
  bool is_misplaced(const SourcedFlag& given);

  /// What is wrong with the flag's name or value, if anything.
  std::optional<Finding> judge(const SourcedFlag& given);

  /// "libtpu 0.0.42.1" or "the catalogue".
  std::string name(Channel channel) const;

 private:
  std::vector<PluginAnswer> answers(Channel channel, std::span<const Flag> flags);
  PluginAnswer answer(Channel channel, const Flag& flag);

  std::map<Channel, PluginFile> plugins_;
};

/// Warnings about flags that are valid, but cannot take effect on the platform or beside each other.
Findings flags_without_effect(const SourcedFlags& flags, std::optional<Platform> platform, bool one_slice);

}  // namespace stridewise::xla
