#include "xla/options/describe.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "xla/options/catalogue.h"
#include "xla/options/flag_sets.h"
#include "xla/options/flag_values.h"
#include "xla/options/plan.h"

namespace stridewise::xla {
namespace {

std::string_view state_name(FlagState state) {
  switch (state) {
    case FlagState::live: return "live";
    case FlagState::start_up: return "start-up only";
    case FlagState::inert: return "no effect";
    default: return "removed";
  }
}

std::string spec_text(const FlagSpec& spec) {
  std::string text = fmt::format("  {} ({}", spec.name, type_name(spec.type));
  if (spec.state != FlagState::live) text += fmt::format(", {}", state_name(spec.state));
  text += fmt::format(")\n      {}", spec.purpose);
  if (!spec.history.empty()) text += fmt::format("; {}", spec.history);
  if (!spec.replacement.empty()) text += fmt::format("; see {}", spec.replacement);
  return text + '\n';
}

/// With the targets that it is for, where those are not all of the group's.
std::vector<std::string> rule_words(const FlagGroup& group) {
  std::vector<std::string> words;
  for (const FlagRule& rule : group.rules) {
    if (rule.now.empty()) continue;
    const bool everywhere = rule.now.starts_with("tpu");
    words.push_back(
        fmt::format("--{}={}{}", rule.name, rule.value, everywhere ? "" : fmt::format(" ({})", rule.now)));
  }
  return words;
}

std::string_view purpose_of(const Flag& flag) {
  const FlagSpec* spec = find_flag(flag.name);
  return spec == nullptr ? "Not in the catalogue" : spec->purpose;
}

/// "98304 (default for v6e)" for each weaker source that wanted another value.
std::vector<std::string> replaced_by(const SourcedFlag& winner, const SourcedFlags& planned) {
  std::vector<std::string> losers;
  for (const SourcedFlag& given : planned) {
    if (given.flag.name != winner.flag.name || given.origin == winner.origin || given.flag == winner.flag)
      continue;
    losers.push_back(fmt::format("{} ({})", given.flag.value.value_or("true"), given.origin));
  }
  return losers;
}

}  // namespace

std::string catalogue_text() {
  std::string text;
  for (const Channel channel : kChannels) {
    text += fmt::format("Flags of {}:\n", variable_name(channel));
    for (const FlagSpec& spec : catalogue(channel)) text += spec_text(spec);
    text += '\n';
  }
  text += "Groups, for flag_groups=a,b:\n";
  for (const FlagGroup& group : flag_groups()) {
    text += fmt::format("  {} ({}): {}\n", group.name, group.scope, group.purpose);
    if (!group.warning.empty()) text += fmt::format("      Warning: {}\n", group.warning);
    text += fmt::format("      {}\n", join(rule_words(group), "\n      "));
  }
  return text;
}

Json catalogue_json() {
  Json document;
  for (const Channel channel : kChannels) {
    for (const FlagSpec& spec : catalogue(channel)) {
      document["flags"].push_back({{"name", spec.name},
                                   {"type", type_name(spec.type)},
                                   {"variable", variable_name(channel)},
                                   {"purpose", spec.purpose},
                                   {"state", state_name(spec.state)},
                                   {"history", spec.history},
                                   {"replacement", spec.replacement}});
    }
  }
  for (const FlagGroup& group : flag_groups()) {
    document["groups"].push_back({{"name", group.name},
                                  {"for", group.scope},
                                  {"purpose", group.purpose},
                                  {"warning", group.warning},
                                  {"flags", rule_words(group)}});
  }
  return document;
}

std::string origins_text(const SourcedFlags& planned, const Referee& referee) {
  const SourcedFlags winners = winning_flags(planned);
  std::string text;
  const auto comment = [&](const std::string& line) { text += fmt::format("# {}\n", on_one_line(line)); };
  for (const Channel channel : kChannels) {
    if (flags_in(winners, channel).empty()) continue;
    comment(fmt::format("{}, checked by {}:", variable_name(channel), referee.name(channel)));
    for (const SourcedFlag& given : winners) {
      if (given.channel != channel) continue;
      const std::string losers = join(replaced_by(given, planned), " and ");
      comment(fmt::format("  {}  [{}{}{}]  {}", flag_word(given.flag, channel), given.origin,
                          losers.empty() ? "" : ", replacing ", losers, purpose_of(given.flag)));
    }
  }
  return text;
}

Json origins_json(const SourcedFlags& planned) {
  Json flags = Json::array();
  for (const SourcedFlag& given : winning_flags(planned)) {
    flags.push_back({{"name", given.flag.name},
                     {"value", given.flag.value.value_or("true")},
                     {"variable", variable_name(given.channel)},
                     {"origin", given.origin},
                     {"replaces", replaced_by(given, planned)},
                     {"purpose", purpose_of(given.flag)}});
  }
  return flags;
}

Json finding_json(const Finding& finding) {
  return {{"problem", problem_name(finding.problem)},
          {"origin", finding.origin},
          {"given", finding.word},
          {"message", finding.message}};
}

}  // namespace stridewise::xla
