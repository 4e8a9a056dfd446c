#include "xla/fusion/user_programs.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "config/keys.h"
#include "xla/fusion/stablehlo_file.h"
#include "xla/hlo/kernels.h"
#include "xla/hlo/scan.h"
#include "xla/options/ask_plugin.h"
#include "xla/options/in_force.h"
#include "xla/options/settings.h"
#include "xla/pjrt/client.h"
#include "xla/pjrt/last_words.h"

namespace stridewise::xla {
namespace {

// A child's exit statuses, where it leaves a message.
constexpr int kProgramRefused = 90;
constexpr int kCompilerUnusable = 91;

// Loading the plugin takes longer than compiling most of a folder's programs, so one child takes many.
constexpr size_t kMostProgramsAtOnce = 100;

struct ProgramSetup {
  Target target;
  PluginFile plugin;
  EnvironmentChanges environment;
  CompileOptions options;
};

// The program has its shapes, types and kernels already.
void refuse_model_keys(const Config& config) {
  if (!config.sweep_axes().empty()) throw InputError("fusion checks one point and takes no sweep. axis");
  for (const std::string& key : config.demanded_keys()) {
    if (is_compiler_flag(key) ||
        is_among(key, {"target", "pjrt_plugin", "num_slices", "flag_defaults", "flag_groups",
                       "compile_xla_flags", "dump_hlo", "dump_hlo_local_dir"}))
      continue;
    if (config.origin(key) == Origin::argument) {
      throw InputError(
          "{} does not apply to a saved program, which takes only target= and compiler flags: leave it out",
          key);
    }
    warn("{} has no effect on a saved program", key);
  }
}

ProgramSetup program_setup(const Config& config, const Target& target, const fs::path& dump_folder) {
  ProgramSetup setup{.target = target,
                     .plugin = require_plugin(target.platform, backend_settings(config).plugin)};
  OptionsInForce in_force = options_in_force(config, target);
  setup.environment = std::move(in_force.environment);
  setup.options = std::move(in_force.per_compile);
  // Callbacks and the kernels of other packages are registered from Python. They need only stay in the
  // module.
  if (target.platform == Platform::cuda) setup.options.emplace("xla_gpu_mock_custom_calls", true);
  if (!dump_folder.empty()) {
    setup.options["xla_dump_to"] = dump_folder.string();
    setup.options["xla_dump_hlo_as_text"] = true;
  }
  return setup;
}

void require_fit(const StablehloFile& file, const Target& target) {
  // It would stay in the module like any unknown call, and pass.
  if (target.platform == Platform::cuda && file.has_tpu_kernel) {
    throw InputError(
        "{} calls a TPU's kernel, which {} cannot run; lower it with lowering_platforms=(\"cuda\",)",
        file.path.string(), target.name);
  }
  if (file.for_several_platforms) {
    warn("{} was exported for several platforms, and the branches of all are judged; export it for one",
         file.path.string());
  }
  if (file.devices > target.devices) {
    const bool is_named_gpu =
        target.platform == Platform::cuda && target.name.find_first_of("/.:") == std::string::npos;
    throw InputError("{} is sharded over {} devices, and target={} has {}; {}", file.path.string(),
                     file.devices, target.name, target.devices,
                     is_named_gpu ? fmt::format("give target={}-{}",
                                                target.name.substr(0, target.name.rfind('-')), file.devices)
                                  : "name a target with that many");
  }
  if (file.devices < target.devices) {
    note("a program that was lowered for {} is compiled for that many of the {} in {}",
         count_text(file.devices, "device"), target.devices, target.name);
  }
}

int compile_each(const std::vector<StablehloFile>& files, ProgramSetup setup,
                 const std::vector<Descriptor>& modules, const Descriptor& message) {
  std::shared_ptr<Compiler> compiler;
  try {
    for (size_t i = 0; i < files.size(); ++i) {
      setup.target.devices = files[i].devices;
      if (compiler && compiler->devices() != files[i].devices) compiler.reset();
      if (!compiler) compiler = open_target_compiler(setup.plugin, setup.target);
      CompileOptions options = setup.options;
      if (files[i].uses_shardy) options[kUseShardy] = true;
      modules[i].replace_content(compiler->compile(files[i].code, options)->optimized_module());
    }
    return 0;
  } catch (const Error& error) {
    message.replace_content(error.what());
    return compiler ? kProgramRefused : kCompilerUnusable;
  }
}

// MLIR quotes the operation at fault, which may hold a large constant.
std::string one_short_line(std::string_view text) {
  constexpr size_t kLongestQuote = 600;
  text = text.substr(0, text.find(" ^ "));  // notes follow the caret under the quoted line
  return printable(text.substr(0, kLongestQuote)) + (text.size() > kLongestQuote ? "..." : "");
}

[[noreturn]] void throw_failure(const StablehloFile& file, const ProgramSetup& setup,
                                const ChildResult& child, std::string message) {
  if (child.status == kCompilerUnusable) throw InputError("{}", message);
  if (child.status != kProgramRefused) {
    const std::string cause = last_words(
        child, {.for_crash = "the file may be damaged; if it is not, try another version of the plugin",
                .for_memory = "save a model with fewer layers"});
    throw RunError("the compiler for {} ended with {} before it finished {}: {}", setup.target.name,
                   ending_text(child), file.path.string(), one_short_line(cause));
  }
  if (message.starts_with("-:"))
    message.replace(0, 2, "line ");  // MLIR's name for the text that it was given
  throw InputError(
      "{} refuses {} for {}: {}; {}", plugin_label(setup.plugin), file.path.string(), setup.target.name,
      one_short_line(message),
      file.may_be_symbolic
          ? "if it was exported with symbolic shapes, export it with fixed ones"
          : "check that the file is whole, and that the plugin is as new as the JAX that saved it");
}

void name_what_is_hidden(const fs::path& path, const AttentionCensus& census) {
  if (std::ranges::any_of(census.unfused,
                          [](const AttentionSite& site) { return site.provenance.source.file.empty(); })) {
    note("{} has no source lines; save it with as_text(debug_info=True) to have them named", path.string());
  }
  if (std::ranges::count(census.unknown_kernels, kPartitioningStub, &AttentionSite::kernel) > 0) {
    warn(
        "{} has a custom_partitioning call, whose content only JAX can compile; lower it for one device to "
        "have that judged",
        path.string());
  }
}

void compile_in_child(const std::vector<StablehloFile>& files, const ProgramSetup& setup,
                      const FusionRules& rules, std::vector<JudgedModule>& judged) {
  const Descriptor message = file_in_memory();
  std::vector<Descriptor> modules;
  std::generate_n(std::back_inserter(modules), files.size(), file_in_memory);
  const ChildResult child = run_forked([&] { return compile_each(files, setup, modules, message); },
                                       {.environment = setup.environment, .capture = true});
  constexpr std::string_view kWarning = "warning: ";
  for (const std::string& line : split(child.err, '\n')) {
    if (line.starts_with(kWarning)) warn("{}", one_short_line(line.substr(kWarning.size())));
  }
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string proto = modules[i].content();
    if (proto.empty()) throw_failure(files[i], setup, child, message.content());
    const HloModule module = parse_hlo_proto(proto);
    if (!rules.wants(module.name)) continue;
    judged.push_back({files[i].path,
                      {module.name, true, count_attention(module, rules.named_kernels)},
                      hardware_of(setup.target)});
    name_what_is_hidden(files[i].path, judged.back().census.attention);
  }
}

}  // namespace

CompiledPrograms compile_programs(const std::vector<fs::path>& paths, const Config& config,
                                  const FusionRules& rules, const fs::path& dump_folder) {
  refuse_model_keys(config);
  const std::string name = backend_settings(config).target;
  if (name.empty()) {
    throw InputError(
        "keys apply to StableHLO, which needs one such as target=h100; a compiled dump takes none");
  }
  const Target target = parse_target(name);
  require_compilable(target);

  CompiledPrograms result{.device = target.name};
  result.compiled.source = fmt::format(
      "{} for {}", paths.size() == 1 ? paths.front().string() : "the given programs", target.name);
  std::optional<ProgramSetup> setup;  // a fault in the file is named even where there is no plugin
  const std::vector<fs::path> found = find_stablehlo(paths);
  for (auto next = found.begin(); next != found.end();) {
    std::vector<StablehloFile> files;
    for (size_t bytes = 0; next != found.end() && files.size() < kMostProgramsAtOnce && bytes < kLargestFile;
         ++next) {
      require_fit(files.emplace_back(read_stablehlo(*next)), target);
      bytes += files.back().code.size();
    }
    if (!setup) setup = program_setup(config, target, dump_folder);
    result.compiler = plugin_label(setup->plugin);
    compile_in_child(files, *setup, rules, result.compiled.modules);
  }
  return result;
}

}  // namespace stridewise::xla
