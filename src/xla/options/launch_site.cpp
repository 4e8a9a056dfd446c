#include "xla/options/launch_site.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "config/keys.h"
#include "xla/options/catalogue.h"
#include "xla/options/script.h"
#include "xla/options/settings.h"

namespace stridewise::xla {
namespace {

// A script's assignments go into the variables. Any other file is a list, which is returned as one line.
std::string read_flag_file(const std::string& path, FlagVariables& variables) {
  std::string text = read_text(path, kLargestFlagFile);
  if (text.find('\n') != std::string::npos) std::erase(text, '\r');
  std::ranges::replace(text, '\r', '\n');
  std::string list;
  each_line(text, [&](std::string_view line) {
    line = trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (line.ends_with('\\')) line.remove_suffix(1);  // as copied from a script
    if (!line.starts_with('#')) list.append(line) += ' ';
  });
  if (trim(list).empty() || trim(list).starts_with('-')) return list;
  const std::array<std::string, 2> names = {variable_name(Channel::libtpu), variable_name(Channel::xla)};
  const std::map<std::string, std::string> values = script_assignments(text, names);
  for (auto& [channel, held] : variables) {
    if (const auto value = values.find(variable_name(channel)); value != values.end())
      held += (held.empty() ? "" : " ") + std::string(trim(value->second));
  }
  return values.empty() ? list : "";
}

}  // namespace

Config with_launcher_variables(const Config& config) {
  Overrides keys;
  for (const auto& [key, variable] : {std::pair{"target", "TPU_TYPE"}, {"num_slices", "NUM_TPU_SLICES"}}) {
    const std::string value = environment_value(variable);
    const bool is_given = config.text(key) != find_key(key)->default_value;
    if (is_given || value.empty() || value == "none") continue;
    note("using {}={} from {}", key, value, variable);
    keys.emplace_back(key, value);
  }
  return config.with(keys);
}

FlagVariables variables_of_list(const std::vector<std::string>& items) {
  FlagVariables variables = {{Channel::libtpu, ""}, {Channel::xla, ""}};
  std::string text;
  for (const std::string& item : items)
    text += (item.starts_with('-') ? item : read_flag_file(item, variables)) + ' ';
  XlaWords words = split_xla_flags(text);
  words.read.insert(words.read.end(), words.dropped.begin(), words.dropped.end());
  if (words.unclosed_quote) throw InputError("a quote is never closed in {:.80}", words.read.back());
  for (const std::string& word : words.read) {
    const Flag flag = flag_of_word(word);
    const std::optional<Channel> channel = likely_channel(flag.name);
    if (!channel && !word.starts_with('-'))
      throw InputError("'{:.80}' in the list is no flag; write each as --name=value", word);
    std::string& held = variables[channel.value_or(Channel::xla)];
    held += (held.empty() ? "" : " ") + flag_word(flag, channel.value_or(Channel::xla));
  }
  return variables;
}

std::vector<PluginFile> plugins_to_ask(const Config& config, const std::optional<Target>& target,
                                       const FlagVariables& variables) {
  using enum Platform;
  if (const std::string given = backend_settings(config).plugin; !given.empty()) {
    return {target ? require_plugin(target->platform, given) : describe_plugin(given)};
  }
  std::vector<Platform> platforms = {attached_accelerator().value_or(cpu), cuda, tpu, cpu};
  if (!variables.at(Channel::libtpu).empty()) platforms.insert(platforms.begin(), tpu);
  if (variables.at(Channel::xla).find("xla_gpu_") != std::string::npos)
    platforms.insert(platforms.begin(), cuda);
  if (target) platforms = {target->platform};
  std::vector<PluginFile> plugins;
  for (const Platform platform : platforms) {
    if (const auto plugin = find_plugin(platform)) plugins.push_back(*plugin);
  }
  return plugins;
}

}  // namespace stridewise::xla
