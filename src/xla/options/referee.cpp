#include "xla/options/referee.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "xla/options/catalogue.h"
#include "xla/options/flag_sets.h"
#include "xla/options/flag_values.h"

namespace stridewise::xla {
namespace {

std::string history_text(const FlagSpec& spec) {
  return spec.replacement.empty() ? fmt::format("{}; delete it", spec.history)
                                  : fmt::format("{}; replaced by {}", spec.history, spec.replacement);
}

Finding bad_value_finding(const SourcedFlag& given, const FlagSpec& spec) {
  return finding_about(given, Problem::bad_value,
                       fmt::format("bad value; it takes {}", allowed_flag_values(spec.type)));
}

bool has_valid_value(const SourcedFlag& given, const FlagSpec& spec) {
  return is_valid_value(spec.type, given.channel, given.flag.value.value_or("true"));
}

/// The catalogue's nearest name, if it has most of this one's words.
std::optional<std::string> similar_flag(const std::string& name) {
  const std::string nearest = nearest_flag(name);
  const std::vector<std::string> words = split(to_lower(name), '_');
  const std::vector<std::string> theirs = split(nearest, '_');
  const auto shared = std::ranges::count_if(
      words, [&](const std::string& word) { return std::ranges::find(theirs, word) != theirs.end(); });
  return 2 * shared > std::ssize(words) ? std::optional(nearest) : std::nullopt;
}

std::optional<Finding> judge_by_catalogue(const SourcedFlag& given) {
  const FlagSpec* spec = find_flag(given.flag.name);
  if (spec == nullptr) {
    if (const auto meant = misspelt_flag(given.flag.name)) {
      return finding_about(given, Problem::misspelt, fmt::format("unknown flag; did you mean {}?", *meant));
    }
    std::string message = "not checked: no plugin was asked, and the catalogue lacks it";
    if (const auto similar = similar_flag(given.flag.name))
      message += fmt::format(" (its nearest is {})", *similar);
    return finding_about(given, Problem::unverified, message);
  }
  if (spec->state == FlagState::removed)
    return finding_about(given, Problem::removed, "removed: " + history_text(*spec));
  if (!has_valid_value(given, *spec)) return bad_value_finding(given, *spec);
  return std::nullopt;
}

Finding explain_unknown(const SourcedFlag& given, const PluginAnswer& answer, const std::string& plugin) {
  const FlagSpec* spec = find_flag(given.flag.name);
  if (spec != nullptr && !spec->history.empty()) {
    return finding_about(given, Problem::removed,
                         fmt::format("removed, and unknown to {}: {}", plugin, history_text(*spec)));
  }
  if (spec != nullptr)
    return finding_about(given, Problem::unknown, fmt::format("{} does not have this flag", plugin));
  const std::optional<std::string> meant = misspelt_flag(given.flag.name);
  const size_t hint = answer.reason.find("Did you mean");
  std::string advice = "Delete it";
  if (!meant && hint != std::string::npos) {
    advice = answer.reason.substr(hint);
  } else if (const auto offered = meant ? meant : similar_flag(given.flag.name)) {
    advice = fmt::format("Did you mean {}?", *offered);
  }
  // XLA also calls a flag unknown when it needs a value and has none.
  const char* or_bare = given.flag.value || given.channel == Channel::libtpu ? "" : ", or needs =VALUE";
  return finding_about(given, meant ? Problem::misspelt : Problem::unknown,
                       fmt::format("unknown to {}{}. {}", plugin, or_bare, advice));
}

Finding explain_bad_value(const SourcedFlag& given, const PluginAnswer& answer, const std::string& plugin) {
  const FlagSpec* spec = find_flag(given.flag.name);
  if (spec != nullptr && !has_valid_value(given, *spec)) return bad_value_finding(given, *spec);
  return finding_about(
      given, Problem::bad_value,
      fmt::format("bad value for {}{}{}", plugin, answer.reason.empty() ? "" : ": ", answer.reason));
}

bool has_flag(const SourcedFlags& flags, std::string_view name) {
  return std::ranges::any_of(flags, [&](const SourcedFlag& given) { return given.flag.name == name; });
}

/// Empty if the flag can take effect.
std::string why_without_effect(const SourcedFlag& given, std::optional<Platform> platform, bool one_slice) {
  const FlagSpec* spec = find_flag(given.flag.name);
  if (platform && !acts_on(*platform, given.flag.name, given.channel)) {
    return fmt::format("no effect on the {} platform", platform_name(*platform));
  }
  if (spec != nullptr && spec->state == FlagState::inert) return fmt::format("no effect: {}", spec->history);
  if (one_slice && given.flag.name.starts_with("megascale_")) return "no effect with one slice (num_slices)";
  return "";
}

}  // namespace

Referee::Referee(std::span<const PluginFile> plugins) {
  for (const PluginFile& plugin : plugins) {
    plugins_.emplace(Channel::xla, plugin);
    if (plugin.platform == Platform::tpu) plugins_.emplace(Channel::libtpu, plugin);
  }
}

std::vector<PluginAnswer> Referee::answers(Channel channel, std::span<const Flag> flags) {
  if (const auto plugin = plugins_.find(channel); plugin != plugins_.end()) {
    try {
      return ask_plugin(plugin->second, channel, flags);
    } catch (const RunError& error) {
      warn("{}; the catalogue answers instead", error.what());
      plugins_.erase(plugin);
    }
  }
  return std::vector<PluginAnswer>(flags.size());
}

PluginAnswer Referee::answer(Channel channel, const Flag& flag) {
  const bool unwritable =
      channel == Channel::libtpu && flag.value.value_or("").find(' ') != std::string::npos;
  return unwritable ? PluginAnswer{} : answers(channel, std::span(&flag, 1)).front();
}

void Referee::hear(const SourcedFlags& flags) {
  for (const Channel channel : kChannels) answers(channel, flags_in(flags, channel));
}

bool Referee::is_misplaced(const SourcedFlag& given) {
  const Reply here = answer(given.channel, given.flag).reply;
  if (here == Reply::accepted || here == Reply::bad_value) return false;
  if (const std::optional<Channel> likely = likely_channel(given.flag.name)) return *likely != given.channel;
  const Reply there = here == Reply::unasked ? here : answer(other_channel(given.channel), given.flag).reply;
  return there == Reply::accepted || there == Reply::bad_value;
}

std::optional<Finding> Referee::judge(const SourcedFlag& given) {
  const PluginAnswer said = answer(given.channel, given.flag);
  if (said.reply == Reply::unasked) return judge_by_catalogue(given);
  if (said.reply == Reply::unknown_flag) return explain_unknown(given, said, name(given.channel));
  if (said.reply == Reply::bad_value) return explain_bad_value(given, said, name(given.channel));
  const FlagSpec* spec = find_flag(given.flag.name);
  if (spec == nullptr || spec->state != FlagState::removed) return std::nullopt;
  return finding_about(
      given, Problem::deprecated,
      fmt::format("{} still takes it, but it is {}", name(given.channel), history_text(*spec)));
}

std::string Referee::name(Channel channel) const {
  const auto plugin = plugins_.find(channel);
  return plugin == plugins_.end() ? "the catalogue" : plugin_label(plugin->second);
}

Findings flags_without_effect(const SourcedFlags& flags, std::optional<Platform> platform, bool one_slice) {
  Findings findings;
  for (const SourcedFlag& given : flags) {
    if (given.source == FlagSource::defaults || given.source == FlagSource::group) continue;
    std::string why = why_without_effect(given, platform, one_slice);
    const bool dumps = given.flag.name.starts_with("xla_dump_hlo_as_") && given.flag.value != "false";
    if (dumps && !has_flag(flags, "xla_dump_to"))
      why = "without xla_dump_to, no file is written: dumps go to standard output";
    if (!why.empty()) findings.push_back(finding_about(given, Problem::no_effect, why));
  }
  for (const std::string& pair : excluding_flags(flags_in(flags, Channel::libtpu))) {
    findings.push_back({Problem::no_effect, variable_name(Channel::libtpu), pair,
                        "they exclude each other; set one to false"});
  }
  return findings;
}

}  // namespace stridewise::xla
