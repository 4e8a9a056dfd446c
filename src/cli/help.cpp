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
         "  --json     Print the result as one JSON document\n"
         "  --help     After a command: its keys. `stridewise help keys` lists them all\n"
         "  --version  Print the version\n"
         "\nExit status: 0 done, 1 the run failed or a check did not hold, 2 bad usage, config or input.\n";
}

// The command's own keys, then the rest of each group that it reads.
std::vector<KeyGroup> groups_for(const Command& command) {
  std::vector<KeyGroup> groups = {{"Keys, with their defaults", {}}};
  for (const std::string_view name : command.keys) groups.front().keys.push_back(*find_key(name));
  for (const std::string_view title : command.key_groups) {
    for (KeyGroup group : key_groups()) {
      if (group.title != title) continue;
      std::erase_if(group.keys,
                    [&](const Key& key) { return std::ranges::count(command.keys, key.name) > 0; });
      groups.push_back(std::move(group));
    }
  }
  return groups;
}

std::string command_help(const Command& command) {
  if (command.usage != nullptr) {
    return fmt::format("{}.\n\n{}\nExample:\n  stridewise {} {}\n", command.summary, command.usage(),
                       command.name, command.example);
  }
  std::string help =
      fmt::format("{}.\n\nUsage: stridewise {} {}\n", command.summary, command.name, kArguments);
  if (!command.alias.empty()) help += fmt::format("   or: stridewise {} ...\n", command.alias);
  help += fmt::format("\nExample:\n  stridewise {} {}\n\n", command.name, command.example);
  for (const KeyGroup& group : groups_for(command)) help += key_group_help(group);
  if (command.name == "sweep" || command.name == "tune")
    help += "sweep.KEY=a:b:c is an axis over a key; all stands for every axis order.\n";
  return help + "`stridewise help keys` lists every key and preset.\n";
}

}  // namespace

void print_help(std::string_view topic, Output& output) {
  Json document;
  if (topic.empty()) {
    document = {{"commands", command_names()}, {"help", overview_help()}};
  } else if (topic == "keys") {
    document = {{"help", keys_help()}};
  } else {
    const Command& command = find_command(topic);
    document = {{"command", command.name}, {"help", command_help(command)}};
  }
  output.write(document["help"].get<std::string>());
  output.set_document(std::move(document));
}

}  // namespace stridewise
