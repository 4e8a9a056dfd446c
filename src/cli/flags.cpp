#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/shell.h"
#include "base/text.h"
#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "config/keys.h"
#include "xla/fusion/advice.h"
#include "xla/options/describe.h"
#include "xla/options/launch_site.h"
#include "xla/options/plan.h"

namespace stridewise {
namespace {

struct FlagsRequest {
  bool check = false;
  bool fix = false;
  bool explain = false;
  bool list = false;
  bool no_plugin = false;
  std::vector<std::string> settings;
  std::vector<std::string> listed;  // flags and files of them, to check in place of the variables
  std::optional<std::vector<std::string>> command;
};

bool is_listed_flag_or_file(const std::string& word) {
  if (word.starts_with("--")) return word.starts_with("--xla") || word.starts_with("--megascale");
  return word.find('=') == std::string::npos && !word.ends_with(".yml") && !word.ends_with(".yaml") &&
         is_present(word);
}

std::vector<Option> flags_options(FlagsRequest& request) {
  return {{"--explain", &request.explain, "Add each flag's origin and purpose, as shell comments"},
          {"--check", &request.check,
           "Report each fault of the given flags, else of the variables; exit 1 if any"},
          {"--fix", &request.fix, "Print the corrected variables; exit 1 if a flag had to be left out"},
          {"--list", &request.list, "Print the catalogue of flags and the groups"},
          {"--no-plugin", &request.no_plugin, "Judge by the catalogue, even if a plugin is installed"}};
}

FlagsRequest read_flags_request(std::vector<std::string> words) {
  FlagsRequest request{.command = take_command(words)};
  take_options(words, flags_options(request));
  request.check |= request.fix;
  for (const std::string& word : words) {
    const bool is_listed = request.check && is_listed_flag_or_file(word);
    if (!is_listed && word.starts_with("--") && is_compiler_flag(xla::flag_of_word(word).name))
      throw InputError("give a compiler flag as a key, without dashes: {}", word.substr(2));
    (is_listed ? request.listed : request.settings).push_back(word);
  }
  refuse_options(request.settings, "flags takes --check, --fix, --explain, --list, --no-plugin and --json");
  if (request.command && (request.check || request.list)) {
    throw InputError(
        "--check and --list run no command; without them, the flags are checked before it starts");
  }
  return request;
}

Json referees_json(const xla::Referee& referee) {
  Json names;
  for (const xla::Channel channel : xla::kChannels) names[variable_name(channel)] = referee.name(channel);
  return names;
}

void report_flag_check(const xla::Findings& findings, const xla::FlagVariables& variables,
                       const xla::Referee& referee, Output& output) {
  Json document = {
      {"faults", Json::array()}, {"warnings", Json::array()}, {"checked_by", referees_json(referee)}};
  for (const auto& [channel, text] : variables) {
    document[variable_name(channel)] = text;
    output.print("{}: {}\n", variable_name(channel),
                 text.empty() ? "empty" : "checked by " + referee.name(channel));
  }
  for (const xla::Finding& finding : findings) {
    output.print("{}: {}\n", finding.is_fault() ? "fault" : "warning", finding.text());
    document[finding.is_fault() ? "faults" : "warnings"].push_back(xla::finding_json(finding));
  }
  const size_t faults = document["faults"].size();
  document["ok"] = faults == 0;
  output.set_document(std::move(document));
  if (faults > 0) throw RunError("the flags have {}; mend them before launch", count_text(faults, "fault"));
  output.write("No faults.\n");
}

void give_mended_flags(const xla::Findings& findings, const xla::MendedFlags& mended, Output& output) {
  Json document = {{"faults", Json::array()}, {"left_out", Json::array()}};
  for (const xla::Finding& finding : findings) {
    log_line(finding.is_fault() ? "fault" : "warning", finding.text());
    if (finding.is_fault()) document["faults"].push_back(xla::finding_json(finding));
  }
  for (const auto& [channel, text] : mended.variables) {
    document[variable_name(channel)] = text;
    output.print("export {}={}\n", variable_name(channel), in_single_quotes(text));
  }
  for (const xla::Finding& finding : mended.left_out)
    document["left_out"].push_back(xla::finding_json(finding));
  output.set_document(std::move(document));
  if (!mended.left_out.empty())
    throw RunError("left out, for you to decide: {}", join(mended.left_out, " | ", &xla::Finding::text));
}

void give_flags(const FlagsRequest& request, const std::optional<xla::Target>& target,
                const xla::SourcedFlags& planned, const xla::FlagVariables& variables,
                const xla::Referee& referee, Output& output) {
  const xla::SourcedFlags flags = xla::winning_flags(planned);
  Json document;
  EnvironmentChanges changes;
  std::string exports;
  for (const auto& [channel, before] : variables) {
    const std::string text = xla::flags_text(xla::flags_in(flags, channel), channel);
    document[variable_name(channel)] = text;
    if (text.empty() && before.empty()) continue;
    changes[variable_name(channel)] = text;
    exports += fmt::format("export {}={}\n", variable_name(channel), in_single_quotes(text));
  }
  const std::string explanation = request.explain ? xla::origins_text(planned, referee) : "";
  if (request.command) {
    std::fputs(explanation.c_str(), stderr);
    replace_process(*request.command, changes);
  }
  output.write(exports + explanation);
  document["flags"] = xla::origins_json(planned);
  document["checked_by"] = referees_json(referee);
  if (target) {
    const xla::Hardware hardware = xla::hardware_of(*target);
    document["platform"] = hardware.platform;
    document["major_compute_capability"] = hardware.capability > 0 ? Json(hardware.capability / 10) : Json();
  }
  output.set_document(std::move(document));
}

}  // namespace

std::string flags_usage() {
  FlagsRequest unused;
  return "Usage: stridewise flags [CONFIG.yml] [key=value ...] [--explain] [--json]\n"
         "       stridewise flags [CONFIG.yml] [key=value ...] -- COMMAND ...\n"
         "       stridewise flags --check [--fix] [FILE | --xla_FLAG ...] [target=...]\n"
         "       stridewise flags --list\n\n"
         "Prints LIBTPU_INIT_ARGS and XLA_FLAGS as exports for `eval`, or runs COMMAND under them.\n"
         "What the two variables already hold wins over the defaults and groups.\n"
         "Any compiler flag is a key too, as in xla_tpu_scoped_vmem_limit_kib=98304.\n\n" +
         options_help("Options", flags_options(unused));
}

void run_flags(std::vector<std::string> words, Output& output) {
  const FlagsRequest request = read_flags_request(std::move(words));
  if (request.list) {
    if (!request.settings.empty()) warn("--list prints the whole catalogue, whatever the other arguments");
    output.write(xla::catalogue_text());
    output.set_document(xla::catalogue_json());
    return;
  }
  const Config config = xla::with_launcher_variables(load_config(request.settings, process_environment()));
  if (!config.sweep_axes().empty()) {
    throw InputError("flags takes no sweep.{} axis: give one value", config.sweep_axes().front().key);
  }
  name_unused_keys(find_command("flags"), config);
  std::optional<xla::Target> target;
  if (!config.text("target").empty()) target = xla::parse_target(config.text("target"));
  if (target && target->platform == xla::Platform::tpu && target->topology.empty())
    warn("{} is not a known size of slice, so it gets the flags of its TPU version", target->name);
  const xla::FlagVariables variables =
      request.listed.empty() ? xla::flag_variables_now() : xla::variables_of_list(request.listed);
  xla::Referee referee =
      request.no_plugin ? xla::Referee() : xla::Referee(xla::plugins_to_ask(config, target, variables));

  if (request.check) {
    if (std::ranges::all_of(variables, [](const auto& entry) { return entry.second.empty(); }) &&
        config.compiler_flags().empty() && config.text("compile_xla_flags").empty())
      warn(
          "there is nothing to check; export the two variables, or give flags or a file of them after "
          "--check");
    const xla::Findings findings = xla::check_flags(config, target, variables, referee);
    if (request.fix) return give_mended_flags(findings, xla::mend_flags(variables, referee), output);
    return report_flag_check(findings, variables, referee, output);
  }
  if (!target) note("no target is given, so no defaults are added; name one, as in target=v6e-8");
  give_flags(request, target, xla::plan_flags(config, target, variables, referee), variables, referee,
             output);
}

}  // namespace stridewise
