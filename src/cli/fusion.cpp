#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/fusion_request.h"
#include "xla/fusion/dump_files.h"
#include "xla/fusion/dump_folder.h"
#include "xla/fusion/dumped_run.h"
#include "xla/fusion/probe.h"

namespace stridewise {
namespace {

// Shows the result, and throws unless it is a pass.
void report_fusion(const std::vector<xla::ProcessDump>& processes, const xla::FusionRules& rules,
                   const xla::Verdict& verdict, const Json& more, Output& output) {
  Json document = xla::fusion_json(processes, rules, verdict);
  document.update(more);
  output.set_document(std::move(document));
  output.write(xla::fusion_text(processes, rules, verdict));
  if (!verdict.passed()) throw RunError("{}", verdict.reason);
}

// Returns where the dump stays; null if it does not.
Json settle_dump(const xla::DumpFolder& folder, const xla::Verdict& verdict, bool save) {
  if (verdict.passed() && !save) folder.discard();
  return folder.holds_files() ? Json(folder.path().string()) : Json();
}

void judge_dumps(const FusionRequest& request, Output& output) {
  output.set_document(
      xla::fusion_json({}, request.rules, xla::judge({}, request.rules)));  // if none can be read
  const auto processes = xla::read_dumps({request.words.begin(), request.words.end()}, request.rules);
  report_fusion(processes, request.rules, xla::judge(processes, request.rules), Json::object(), output);
}

void judge_command(const FusionRequest& request, Output& output) {
  const bool several = request.rules.per_process;
  const std::optional<int> rank = several ? xla::launcher_rank() : std::nullopt;
  if (several && !rank) {
    note(
        "no launcher gave this process a rank, so the command's processes share one folder; for a folder "
        "each, "
        "put the launcher first: srun stridewise fusion --multiprocess -- ...");
  }
  const xla::DumpFolder folder(request.output, rank);
  const ChildResult ending =
      xla::run_with_dump({request.words, folder.path(), request.enable_fmha, several, output.as_json()});
  const std::vector<xla::ProcessDump> processes = folder.holds_files()
                                                      ? xla::read_dumps({folder.path()}, request.rules)
                                                      : std::vector{xla::ProcessDump{folder.path()}};
  const xla::Verdict verdict =
      ending.status == 0
          ? xla::judge(processes, request.rules)
          : xla::Verdict{"command_failed",
                         fmt::format("{} ended with {}", request.words.front(), ending_text(ending))};
  const Json more = {{"command_status", ending.status},
                     {"dump_folder", settle_dump(folder, verdict, request.save_hlo)}};
  report_fusion(processes, request.rules, verdict, more, output);
}

void judge_model(const FusionRequest& request, Output& output) {
  const Config config = load_config(request.words, process_environment());
  if (!config.sweep_axes().empty()) throw InputError("fusion checks one point and takes no sweep. axis");
  const xla::DumpFolder folder(request.output, std::nullopt);
  const xla::ProbeResult probe = xla::run_probe(config, request.probe, folder.path());
  const xla::Verdict verdict = xla::judge_probe(probe, request.rules);
  Json more = xla::probe_json(probe);
  more["dump_folder"] = settle_dump(folder, verdict, request.save_hlo);
  output.write(xla::probe_text(probe));
  report_fusion({probe.compiled}, request.rules, verdict, more, output);
}

}  // namespace

std::string fusion_usage() {
  return "Usage: stridewise fusion [options] FILE_OR_FOLDER...\n"
         "   or: stridewise fusion [options] -- COMMAND [ARGUMENT ...]\n"
         "   or: stridewise fusion [options] --model-type TYPE [target=h100]\n"
         "   or: stridewise fusion [options] [CONFIG.yml] key=value ...\n\n" +
         fusion_options_help() +
         "\nA command also gets BASE_XLA_FLAGS, and BASE_XLA_FLAGS_FMHA in place of the flags for fusion.\n"
         "Exit status 0 means that attention was found and all of it is fused.\n";
}

void run_fusion(std::vector<std::string> words, Output& output) {
  const FusionRequest request = parse_fusion_request(std::move(words));
  switch (request.subject) {
    case FusionSubject::dumps: return judge_dumps(request, output);
    case FusionSubject::command: return judge_command(request, output);
    case FusionSubject::model: return judge_model(request, output);
  }
}

}  // namespace stridewise
