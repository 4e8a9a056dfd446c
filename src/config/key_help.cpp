#include "config/key_help.h"

#include <fmt/core.h>

#include "base/text.h"
#include "config/presets.h"
#include "config/values.h"

namespace stridewise {
namespace {

std::string code_or_empty(std::string_view value) { return value.empty() ? "" : fmt::format("`{}`", value); }

std::string markdown_table(const KeyGroup& group) {
  const bool derived = group.keys.front().use == KeyUse::derived;
  std::string table =
      derived ? "| Key | From |\n|---|---|\n" : "| Key | Default | Values | Meaning |\n|---|---|---|---|\n";
  for (const Key& key : group.keys) {
    table += derived ? fmt::format("| `{}` | {} |\n", key.name, key.help)
                     : fmt::format("| `{}` | {} | {} | {} |\n", key.name, code_or_empty(key.default_value),
                                   allowed_values_text(key), key.help);
  }
  return table;
}

}  // namespace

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

std::string keys_markdown() {
  std::string page;
  for (const KeyGroup& group : key_groups())
    page += fmt::format("## {}\n\n{}\n", group.title, markdown_table(group));
  std::vector<std::string> refused;
  for (const Key& key : other_maxtext_keys()) {
    if (key.use == KeyUse::refused) refused.push_back(fmt::format("`{}={}`", key.name, key.default_value));
  }
  return page + fmt::format(
                    "## Presets\n\n`{}`.\n\n## Keys that must keep their default\n\n"
                    "Another value would change the mathematics in a way that is not built, and is "
                    "refused.\n\n{}.\n",
                    join(preset_names(), "`, `"), join(refused, ", "));
}

}  // namespace stridewise
