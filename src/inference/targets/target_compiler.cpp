#include "inference/targets/target_compiler.h"

#include <cstdio>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "xla/pjrt/last_words.h"

namespace stridewise {
namespace xla {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExecutableMemory, arguments, results, aliased, temporary, code)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CycleEstimate, cycles, loops_counted_once)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ArrayCopy, array, instruction, shape, times, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramCopies, caches, weights)
}  // namespace xla

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CacheLayout, name, shape, axes, physical, bytes, padded_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramReport, device_kind, compile_seconds, weight_bytes, cache_bytes,
                                   out_of_memory, needed_bytes, memory, length, caches, copies,
                                   fusion_verdict, fingerprint)

namespace {

// A child answers in lines of JSON after this mark, since a plugin may print too.
constexpr std::string_view kAnswerMark = "stridewise answers: ";

void answer(const char* kind, const nlohmann::json& value) {
  const nlohmann::json line = {{kind, value}};
  fmt::print("\n{}{}\n", kAnswerMark, line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::fflush(stdout);
}

int compile_as_child(const TargetSetup& setup, const std::vector<const xla::Program*>& programs) {
  xla::CompileOptions options = setup.spec.engine.compile_options;
  if (const fs::path& folder = setup.spec.engine.dump_folder; !folder.empty()) {
    options["xla_dump_to"] = folder.string();
    options["xla_dump_hlo_as_text"] = true;
  }
  try {
    const std::shared_ptr<xla::Compiler> compiler = xla::open_target_compiler(setup.plugin, setup.target);
    for (const xla::Program* program : programs) {
      const ProgramReport report = compile_and_report(*compiler, *program, options);
      answer("report", report);
      if (!report.out_of_memory.empty()) break;
    }
  } catch (const InputError& error) {
    answer("input_error", error.what());
  } catch (const Error& error) {
    answer("run_error", error.what());
  }
  return 0;
}

constexpr xla::Remedies kRemedies = {
    .for_crash =
        "that is a fault of the compiler's own; try another layout, attention or quantization, or another "
        "version of the plugin",
    .for_memory = "scan_layers=true needs less"};

void repeat_own_messages(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    for (const std::string label : {"note", "warning"}) {
      if (line.starts_with(label + ": ")) log_line(label, line.substr(label.size() + 2));
    }
  }
}

/// Hands over each report that the child finished, even if it then failed.
void compile_in_child(const TargetSetup& setup, const std::vector<const xla::Program*>& programs,
                      const std::function<void(const xla::Program&, ProgramReport)>& keep) {
  const ChildResult child = run_forked([&] { return compile_as_child(setup, programs); },
                                       {.environment = setup.environment, .capture = true});
  repeat_own_messages(split(child.err, '\n'));
  size_t done = 0;
  for (const std::string& line : split(child.out, '\n')) {
    if (!line.starts_with(kAnswerMark)) continue;
    const auto said = nlohmann::json::parse(line.substr(kAnswerMark.size()), nullptr, false);
    if (said.contains("input_error")) throw InputError("{}", said["input_error"].get<std::string>());
    if (said.contains("run_error")) throw RunError("{}", said["run_error"].get<std::string>());
    if (said.contains("report")) keep(*programs.at(done++), said["report"].get<ProgramReport>());
  }
  if (child.status != 0 && done < programs.size()) {
    throw RunError("the compiler for {} ended with {} before it finished {}: {}", setup.target.name,
                   ending_text(child), programs[done]->name, xla::last_words(child, kRemedies));
  }
}

std::string compilation_key(const TargetSetup& setup, const xla::Program& program) {
  const EngineSettings& settings = setup.spec.engine;
  return fmt::format("{:x}\n{}\n{}\n{}\n{}\n{}", std::hash<std::string>{}(program.text), setup.target.name,
                     setup.target.topology, setup.plugin.path.string(), settings.options_text,
                     settings.dump_folder.string());
}

}  // namespace

std::vector<ProgramReport> TargetCompiler::report(const TargetSetup& setup,
                                                  std::span<const xla::Program> programs) {
  std::vector<const xla::Program*> missing;
  for (const xla::Program& program : programs) {
    const auto found = known_.find(compilation_key(setup, program));
    if (found == known_.end()) {
      missing.push_back(&program);
    } else if (!found->second.out_of_memory.empty()) {
      break;
    }
  }
  if (!missing.empty()) {
    compile_in_child(setup, missing, [&](const xla::Program& program, ProgramReport report) {
      known_[compilation_key(setup, program)] = std::move(report);
    });
  }

  std::vector<ProgramReport> reports;
  for (const xla::Program& program : programs) {
    ProgramReport& known = known_.at(compilation_key(setup, program));
    reports.push_back(known);
    known.compile_seconds = 0;
    if (!known.out_of_memory.empty()) break;
  }
  return reports;
}

}  // namespace stridewise
