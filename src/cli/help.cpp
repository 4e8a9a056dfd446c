#include "cli/help.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/command_table.h"
#include "config/key_help.h"
#include "config/keys.h"

namespace stridewise {
namespace {

constexpr std::string_view kArguments = "[CONFIG.yml] [key=value ...] [--json]";

std::string overview_help() {
  std::string help = fmt::format(
      "Stridewise runs language models and finds their fastest settings.\n\n"
      "Usage: stridewise COMMAND {}\n\nCommands:\n",
      kArguments);
  for (const Command& command : commands())
    help += fmt::format("  {:<10}{}\n", command.name, command.summary);
  return help +
         "\nOptions:\n"
         "  --json      Print the result as one JSON document\n"
         "  --help      After a command: examples and its common keys\n"
         "  --help-all  After a command: all its keys. `stridewise help keys` lists those of every command\n"
         "  --version   Print the version\n"
         "\nExit status: 0 done, 1 the run failed or a check did not hold, 2 bad usage, config or input.\n";
}

// The command's common keys, then with `all` the others that it reads.
std::string command_keys_help(const Command& command, bool all) {
  KeyGroup common = {"Common keys, with their defaults", {}};
  for (const std::string_view name : command.keys) common.keys.push_back(*find_key(name));
  std::string help = key_group_help(common);
  if (!all && !command.more_keys.empty())
    return help + fmt::format("`stridewise {} --help-all` lists the other keys.\n", command.name);
  for (KeyGroup group : key_groups()) {
    std::erase_if(group.keys, [&](const Key& key) {
      return !command.uses(key.name) || std::ranges::count(command.keys, key.name) > 0;
    });
    if (!group.keys.empty()) help += key_group_help(group);
  }
  return help + "`stridewise help keys` lists every key and preset.\n";
}

std::string command_help(const Command& command, bool all) {
  std::string help = fmt::format("{}.\n\n", command.summary);
  help += command.usage != nullptr ? command.usage()
                                   : fmt::format("Usage: stridewise {} {}\n", command.name, kArguments);
  if (!command.alias.empty()) help += fmt::format("   or: stridewise {} ...\n", command.alias);
  if (command.name == "sweep" || command.name == "tune")
    help += "sweep.KEY=a:b:c is an axis over a key; all stands for every axis order.\n";
  help += command.examples.size() == 1 ? "\nExample:\n" : "\nExamples:\n";
  for (const std::string& example : command.examples)
    help += fmt::format("  stridewise {} {}\n", command.name, example);
  return command.keys.empty() ? help : help + '\n' + command_keys_help(command, all);
}

}  // namespace

void print_help(std::string_view topic, bool all, Output& output) {
  Json document;
  if (topic.empty()) {
    document = {{"commands", command_names()}, {"help", overview_help()}};
  } else if (topic == "keys") {
    document = {{"help", keys_help()}};
  } else {
    const Command& command = find_command(topic);
    document = {{"command", command.name}, {"help", command_help(command, all)}};
  }
  output.write(document["help"].get<std::string>());
  output.set_document(std::move(document));
}

}  // namespace stridewise
