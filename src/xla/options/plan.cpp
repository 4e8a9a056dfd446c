#include "xla/options/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "xla/options/catalogue.h"
#include "xla/options/flag_sets.h"
#include "xla/options/flag_values.h"
#include "xla/options/read_flags.h"
#include "xla/options/settings.h"

namespace stridewise::xla {
namespace {

/// A flag that came in no variable. Where its name says nothing, the referee may still move it.
SourcedFlag placed(const Flag& flag, FlagSource source, const std::string& origin,
                   const std::optional<Target>& target) {
  const bool is_tpu = target && target->platform == Platform::tpu;
  return {flag, likely_channel(flag.name).value_or(is_tpu ? Channel::libtpu : Channel::xla), source, origin};
}

std::string audience_text(const FlagAudience& audience) {
  if (audience.platform != Platform::tpu) return audience.platform == Platform::cuda ? "GPUs" : "the CPU";
  return audience.version.empty() ? "TPUs" : audience.version;
}

SourcedFlags default_flags(const FlagAudience& audience) {
  FlagAudience one_slice = audience;
  one_slice.several_slices = false;
  const std::vector<Flag> usual = flags_for(default_rules(), one_slice);
  SourcedFlags flags;
  for (const Flag& flag : flags_for(default_rules(), audience)) {
    const std::string origin =
        fmt::format("{}default for {}", audience.era_2024 ? "2024 " : "",
                    std::ranges::count(usual, flag) > 0 ? audience_text(audience) : "several slices");
    flags.push_back(placed(flag, FlagSource::defaults, origin, {}));
  }
  return flags;
}

SourcedFlags flags_of_sets(const FlagSettings& settings, const std::optional<Target>& target) {
  if (!target) {
    if (!settings.groups.empty())
      throw InputError("flag_groups depend on the accelerator: add target=, as in target=v6e-8");
    return {};
  }
  const FlagAudience audience = {target->platform, target->version, settings.several_slices,
                                 settings.defaults == "2024"};
  SourcedFlags flags = settings.defaults == "none" ? SourcedFlags{} : default_flags(audience);
  for (const FlagGroup* group : choose_groups(settings.groups, audience)) {
    if (!is_in_scope(group->scope, audience)) {
      warn("the group {} is left out: it is for {}, not {}", group->name, group->scope,
           audience_text(audience));
      continue;
    }
    if (!group->warning.empty()) warn("the group {}: {}", group->name, group->warning);
    for (const Flag& flag : flags_for(group->rules, audience)) {
      flags.push_back(placed(flag, FlagSource::group, fmt::format("group {}", group->name), target));
    }
  }
  return flags;
}

/// Only a string or list can be empty. For any other flag that means unset, as in `sweep.FLAG=:true`.
bool leaves_unset(const Flag& flag) {
  const FlagSpec* spec = find_flag(flag.name);
  return flag.value == "" && (spec == nullptr || spec->type < FlagType::text);
}

SourcedFlags flags_of_keys(const FlagSettings& settings, const std::optional<Target>& target,
                           Findings& findings) {
  SourcedFlags flags;
  if (settings.dump_folder)
    flags.push_back(placed({"xla_dump_to", settings.dump_folder}, FlagSource::key, "dump_hlo", target));
  const std::string words(trim(settings.words));
  for (const SourcedFlag& given : read_flags(words, Channel::xla, "compile_xla_flags", findings)) {
    flags.push_back(placed(given.flag, FlagSource::key, given.origin, target));
  }
  for (const auto& [name, typed] : settings.keys) {
    const Flag flag = {name, typed.starts_with("~/") ? expand_home(typed).string() : typed};
    if (!leaves_unset(flag)) flags.push_back(placed(flag, FlagSource::key, "key", target));
  }
  return flags;
}

/// Moves each flag to the channel that reads it. For one from a variable, that is a finding.
void sort_into_channels(SourcedFlags& flags, Referee& referee, Findings& findings) {
  referee.hear(flags);
  for (SourcedFlag& given : flags) {
    if (!referee.is_misplaced(given)) continue;
    given.channel = other_channel(given.channel);
    if (given.source != FlagSource::variable) continue;
    findings.push_back(
        finding_about(given, Problem::wrong_variable,
                      fmt::format("wrong variable; it belongs in {}", variable_name(given.channel))));
  }
  referee.hear(flags);
}

/// Adds the user's flags to `flags`, and returns those that pass, in plain spelling.
SourcedFlags review(SourcedFlags flags, const FlagSettings& settings, const std::optional<Target>& target,
                    const FlagVariables& variables, Referee& referee, Findings& findings) {
  for (const auto& [channel, text] : variables) {
    std::ranges::move(read_flags(text, channel, variable_name(channel), findings), std::back_inserter(flags));
  }
  std::ranges::move(flags_of_keys(settings, target, findings), std::back_inserter(flags));
  sort_into_channels(flags, referee, findings);

  SourcedFlags passed;
  for (SourcedFlag& given : flags) {
    const std::optional<Finding> finding = referee.judge(given);
    if (finding && given.source == FlagSource::defaults) {
      warn("left out: {}", finding->text());
      continue;
    }
    if (finding) findings.push_back(*finding);
    given.flag = in_plain_spelling(given.flag, given.channel);
    if (!finding || !finding->is_fault()) passed.push_back(given);
  }
  const bool one_slice = target && !settings.several_slices;
  const auto platform = target ? std::optional(target->platform) : std::nullopt;
  std::ranges::move(flags_without_effect(winning_flags(passed), platform, one_slice),
                    std::back_inserter(findings));
  return passed;
}

}  // namespace

FlagVariables flag_variables_now() {
  FlagVariables variables;
  for (const Channel channel : kChannels) variables[channel] = environment_value(variable_name(channel));
  return variables;
}

SourcedFlags plan_flags(const Config& config, const std::optional<Target>& target,
                        const FlagVariables& variables, Referee& referee) {
  Findings findings;
  const FlagSettings settings = backend_settings(config).flags;
  SourcedFlags flags =
      review(flags_of_sets(settings, target), settings, target, variables, referee, findings);
  std::vector<std::string> faults;
  for (const Finding& finding : findings) {
    if (finding.problem == Problem::blank) continue;  // writing the variable anew mends it
    if (finding.problem == Problem::wrong_variable) {
      warn("{}, and is moved there", finding.text());
    } else if (finding.is_fault()) {
      faults.push_back(finding.text());
    } else {
      warn("{}", finding.text());
    }
  }
  if (!faults.empty()) throw InputError("{}", join(faults, " | "));
  return flags;
}

SourcedFlags winning_flags(const SourcedFlags& flags) {
  SourcedFlags winners;
  for (const SourcedFlag& given : flags) {
    const auto earlier =
        std::ranges::find(winners, given.flag.name, [](const SourcedFlag& other) { return other.flag.name; });
    if (earlier == winners.end()) {
      winners.push_back(given);
      continue;
    }
    const Flag flag = earlier->origin == given.origin ? repeated(earlier->flag, given.flag) : given.flag;
    *earlier = given;
    earlier->flag = flag;
  }
  return winners;
}

Findings check_flags(const Config& config, const std::optional<Target>& target,
                     const FlagVariables& variables, Referee& referee) {
  Findings findings;
  review({}, backend_settings(config).flags, target, variables, referee, findings);
  return findings;
}

MendedFlags mend_flags(const FlagVariables& variables, Referee& referee) {
  MendedFlags mended;
  SourcedFlags flags;
  for (const auto& [channel, text] : variables) {
    Findings findings;
    // Line ends and tabs were meant as separators, though libtpu does not take them so.
    std::string spaced = text;
    std::ranges::replace_if(
        spaced, [](unsigned char letter) { return std::isspace(letter) != 0; }, ' ');
    std::ranges::move(read_flags(spaced, channel, variable_name(channel), findings),
                      std::back_inserter(flags));
    for (const Finding& finding : findings) {
      if (finding.meant) flags.push_back({*finding.meant, channel, FlagSource::variable, finding.origin});
      if (!finding.meant && finding.problem != Problem::blank) mended.left_out.push_back(finding);
    }
  }
  for (SourcedFlag& given : flags) {
    const std::optional<Finding> finding = referee.judge(given);
    if (finding && finding->problem == Problem::misspelt)
      given.flag.name = misspelt_flag(given.flag.name).value();
    const FlagSpec* spec = find_flag(given.flag.name);
    const bool takes_truth = spec != nullptr && spec->type <= FlagType::auto_boolean;
    const std::string value = to_lower(given.flag.value.value_or(""));
    if (takes_truth && is_one_of(value, {"1", "t", "y", "yes", "on"})) given.flag.value = "true";
    if (takes_truth && is_one_of(value, {"0", "f", "n", "no", "off"})) given.flag.value = "false";
  }
  Findings moved;
  sort_into_channels(flags, referee, moved);
  std::erase_if(flags, [&](const SourcedFlag& given) {
    const std::optional<Finding> finding = referee.judge(given);
    if (finding && finding->is_fault()) mended.left_out.push_back(*finding);
    return finding && finding->is_fault();
  });
  for (const Channel channel : kChannels)
    mended.variables[channel] = flags_text(flags_in(flags, channel), channel);
  return mended;
}

}  // namespace stridewise::xla
