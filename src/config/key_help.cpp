#include "config/key_help.h"

#include <fmt/core.h>

#include "base/text.h"
#include "config/presets.h"
#include "config/values.h"

namespace stridewise {

std::string key_group_help(const KeyGroup& group) {
  std::string help = fmt::format("{}:\n", group.title);
  for (const Key& key : group.keys) {
    const std::string choices = key.choices.empty() ? "" : fmt::format("  ({})", allowed_values_text(key));
    help += fmt::format("  {}={}{}\n      {}\n", key.name, key.default_value, choices, key.help);
  }
  std::erase(help, '`');
  return help + '\n';
}

std::string keys_help() {
  std::string help;
  for (const KeyGroup& group : key_groups()) {
    if (group.keys.front().use != KeyUse::derived) help += key_group_help(group);
  }
  return help + fmt::format(
                    "sweep.KEY=a:b:c is a sweep axis over any key; all stands for every axis order.\n"
                    "A compiler flag is a key too, as in xla_tpu_scoped_vmem_limit_kib=98304.\n"
                    "Presets for model_name: {}\n",
                    join(preset_names(), ", "));
}

}  // namespace stridewise
