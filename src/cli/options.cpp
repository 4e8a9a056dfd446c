#include "cli/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

template <typename Target>
void declare_option(CLI::App& app, const Option& option, Target& target) {
  if constexpr (std::is_same_v<Target, bool>) {
    app.add_flag(option.names, target);
  } else if constexpr (std::is_same_v<Target, std::vector<std::string>>) {
    app.add_option(option.names, target)->allow_extra_args(false)->take_all();
  } else if constexpr (std::is_same_v<Target, std::string>) {
    CLI::Option* text = app.add_option(option.names, target);
    if (option.value.starts_with('{'))
      text->check(CLI::IsMember(split(option.value.substr(1, option.value.size() - 2), ',')));
  } else {
    app.add_option(option.names, target)->check(CLI::Range(option.least, 1 << 20));
  }
}

}  // namespace

std::vector<std::string> take_options(std::vector<std::string>& words, const std::vector<Option>& options) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  app.option_defaults()->take_last();
  for (const Option& option : options)
    std::visit([&](auto* target) { declare_option(app, option, *target); }, option.target);

  const auto end = std::ranges::find(words, "--");
  try {
    app.parse(std::vector(std::make_reverse_iterator(end), words.rend()));  // CLI11 takes them last first
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; --help lists the options", error.what());
  }
  const std::vector<std::string> others = app.remaining();
  words.insert(words.erase(words.begin(), end), others.begin(), others.end());

  std::vector<std::string> given;
  for (const CLI::Option* option : app.parse_order()) given.push_back(option->get_name());
  return given;
}

std::optional<std::vector<std::string>> take_command(std::vector<std::string>& words) {
  const auto separator = std::ranges::find(words, "--");
  if (separator == words.end()) return std::nullopt;
  std::vector<std::string> command(separator + 1, words.end());
  words.erase(separator, words.end());
  return command;
}

std::string unknown_option(std::span<const std::string> words) {
  const auto word = std::ranges::find_if(words, [](const std::string& w) { return w.starts_with('-'); });
  return word == words.end() ? "" : word->substr(0, word->find('='));
}

void refuse_options(std::span<const std::string> words, std::string_view remedy) {
  if (const std::string name = unknown_option(words); !name.empty())
    throw InputError("unknown option {}: {}", name, remedy);
}

std::string long_name(const Option& option) {
  const std::string names = option.names.substr(option.names.find("--"));
  return names.substr(0, names.find(','));
}

std::string options_help(std::string_view title, const std::vector<Option>& options) {
  constexpr size_t kColumn = 26;
  std::string help = fmt::format("{}:\n", title);
  for (const Option& option : options) {
    std::string form = fmt::format("  {} {}", option.names, option.value);
    if (form.size() >= kColumn) help += std::exchange(form, "") + '\n';
    help += fmt::format("{:<{}}{}\n", form, kColumn, option.help);
  }
  return help;
}

}  // namespace stridewise
