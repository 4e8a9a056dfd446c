#include "xla/fusion/dumped_run.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "xla/options/ask_plugin.h"
#include "xla/options/catalogue.h"
#include "xla/options/flag_words.h"

namespace stridewise::xla {
namespace {

using Flags = std::vector<Flag>;

constexpr std::string_view kFmhaFlags =
    "--xla_gpu_enable_cudnn_fmha=true --xla_gpu_fused_attention_use_cudnn_rng=true";

// Each could move the dump or leave modules out of it.
constexpr std::array<std::string_view, 4> kOverruledFlags = {
    "xla_dump_to", "xla_dump_hlo_as_text", "xla_dump_hlo_module_re", "xla_dump_max_hlo_modules"};

// XLA stops reading at a word without a dash, which would lose every flag that is added after it.
Flags flags_of(std::string_view variable, std::string_view text) {
  const XlaWords words = split_xla_flags(text);
  if (!words.dropped.empty()) {
    warn("XLA would ignore `{}` in {}, so it is left out; write each flag as --name=value",
         join(words.dropped, " "), variable);
  }
  Flags flags;
  for (const std::string& word : words.read) {
    const Flag flag = flag_of_word(word);
    if (std::ranges::count(kOverruledFlags, flag.name) == 0) {
      flags.push_back(flag);
    } else if (flag.name != "xla_dump_hlo_as_text") {
      note("{} in {} is left out, since the check needs every module in a new folder", flag_word(flag),
           variable);
    }
  }
  return flags;
}

// The installed CUDA plugin decides about flags that some version has dropped. Without one, the newest XLA
// does.
Flags without_removed(const Flags& flags, bool say_so) {
  Flags doubtful;
  std::ranges::copy_if(flags, std::back_inserter(doubtful), [](const Flag& flag) {
    const FlagSpec* spec = find_flag(flag.name);
    return spec != nullptr && (spec->state == FlagState::removed || spec->state == FlagState::inert);
  });
  std::vector<PluginAnswer> answers(doubtful.size());
  try {
    if (const auto plugin = find_plugin(Platform::cuda))
      answers = ask_plugin(*plugin, Channel::xla, doubtful);
  } catch (const Error& error) {
    warn("cannot ask the CUDA plugin which flags it knows: {}", error.what());
  }
  Flags kept = flags;
  for (size_t i = 0; i < doubtful.size(); ++i) {
    const bool is_removed = answers[i].reply == Reply::unasked
                                ? find_flag(doubtful[i].name)->state == FlagState::removed
                                : answers[i].reply == Reply::unknown_flag;
    if (!is_removed) continue;
    std::erase(kept, doubtful[i]);
    if (say_so)
      warn("--{} is left out, as XLA has removed it; XLA_FLAGS passes it on regardless", doubtful[i].name);
  }
  return kept;
}

// In JAX-Toolbox's order, in which the user's own flags win. Only the dump's flags come later.
std::string dumping_flags(const DumpedRun& run) {
  Flags flags = without_removed(flags_of("BASE_XLA_FLAGS", environment_value("BASE_XLA_FLAGS")), true);
  const auto append = [&](const Flags& more) { flags.insert(flags.end(), more.begin(), more.end()); };
  if (run.enable_fmha) {
    const std::string preset = environment_value("BASE_XLA_FLAGS_FMHA");
    const bool is_preset = !trim(preset).empty();
    append(without_removed(flags_of("BASE_XLA_FLAGS_FMHA", is_preset ? preset : kFmhaFlags), is_preset));
  }
  append(flags_of("XLA_FLAGS", expand_flag_file(std::string(trim(environment_value("XLA_FLAGS"))))));
  // Processes that the command itself starts share the folder, and each numbers its modules from 0.
  if (run.several_processes) flags.push_back({"xla_dump_include_timestamp", "true"});
  append({{"xla_dump_hlo_as_text", "true"}, {"xla_dump_to", run.folder.string()}});
  return flags_text(flags);
}

}  // namespace

ChildResult run_with_dump(const DumpedRun& run) {
  if (!find_program(run.command.front())) {
    throw InputError("cannot run {}: there is no such program", run.command.front());
  }
  const EnvironmentChanges environment = {
      {"XLA_FLAGS", dumping_flags(run)},
      {"NVTE_FUSED_ATTN", run.enable_fmha ? "1" : "0"},
      {"JAX_ENABLE_COMPILATION_CACHE", "false"},  // a program from the cache is not compiled, so not dumped
  };
  note("running {} with XLA_FLAGS={}", run.command.front(), *environment.at("XLA_FLAGS"));
  return run_forked([&]() -> int {
    prctl(PR_SET_PDEATHSIG, SIGTERM);  // if this process is stopped, a training run may still save its state
    if (run.keep_stdout_clean) dup2(STDERR_FILENO, STDOUT_FILENO);
    replace_process(run.command, environment);
  });
}

}  // namespace stridewise::xla
