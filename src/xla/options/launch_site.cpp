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
#include "xla/options/settings.h"

namespace stridewise::xla {
namespace {

// One line, without what a script has around its words. A comment starts with a word, as in a shell.
std::string without_comments(std::string_view script) {
  std::string text;
  char quote = 0;
  each_line(script, [&](std::string_view line) {
    size_t end = 0;
    for (; end < line.size(); ++end) {
      if (line[end] == '#' &&
          (end == 0 || (quote == 0 && std::isspace(static_cast<unsigned char>(line[end - 1])) != 0)))
        break;
      if (line[end] == '"' || line[end] == '\'')
        quote = quote == 0 ? line[end] : quote == line[end] ? '\0' : quote;
    }
    line = trim(line.substr(0, end));
    if (line.ends_with('\\')) line.remove_suffix(1);
    text.append(line) += ' ';
  });
  return text;
}

// Moves each `export NAME='...'` of the two variables into them, and returns the rest.
std::string take_assignments(std::string text, FlagVariables& variables) {
  for (auto& [channel, held] : variables) {
    const std::string name = variable_name(channel);
    for (size_t at = 0; (at = text.find(name + '=')) != std::string::npos ||
                        (at = text.find(name + "+=")) != std::string::npos;) {
      const size_t start = text.find('=', at) + 1;
      const bool is_quoted = text[start] == '"' || text[start] == '\'';
      const size_t end = text.find(is_quoted ? text[start] : ' ', is_quoted ? start + 1 : start);
      if (end == std::string::npos) throw InputError("the quote after {}= is never closed", name);
      std::string value = text.substr(start, end - start).substr(is_quoted ? 1 : 0);
      if (text[start - 2] == '+') value.insert(0, "$" + name + ' ');
      for (const std::string& earlier : {"$" + name, "${" + name + "}", "${" + name + ":-}"}) {
        if (const size_t place = value.find(earlier); place != std::string::npos)
          value.replace(place, earlier.size(), held);
      }
      held = trim(value);
      if (trim(std::string_view(text).substr(0, at)).ends_with("export")) at = text.rfind("export", at);
      text.erase(at, text.find_first_not_of(';', end + 1) - at);
    }
  }
  return text;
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
    text += (item.starts_with('-')
                 ? item
                 : take_assignments(without_comments(read_text(item, kLargestFlagFile)), variables)) +
            ' ';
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
