#include "cli/command_line.h"

#include <algorithm>
#include <cstdio>
#include <new>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command_table.h"
#include "cli/help.h"
#include "cli/options.h"
#include "config/keys.h"
#include "lab/rows/build.h"
#include "lab/rows/run_files.h"

namespace stridewise {
namespace {

struct ProgramOptions {
  bool json = false;
  bool help = false;
  bool help_all = false;
  bool version = false;
};

ProgramOptions take_program_options(std::vector<std::string>& words) {
  // As a short option, -h would also match llama.cpp's -hf, which is answered with its key.
  std::replace(words.begin(), std::ranges::find(words, "--"), std::string("-h"), std::string("--help"));
  ProgramOptions options;
  take_options(words, {{"--json", &options.json},
                       {"--help", &options.help},
                       {"--help-all", &options.help_all},
                       {"--version", &options.version}});
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    options.help = true;
  }
  return options;
}

void refuse_unknown_options(std::span<const std::string> words) {
  const std::string option = unknown_option(words);
  if (option.empty()) return;
  const std::string_view key = key_for_foreign_option(option.substr(option.starts_with("--") ? 2 : 1));
  refuse_options(words, key.empty()
                            ? "the options are --json, --help and --version, and settings are key=value"
                            : fmt::format("settings are key=value, and this one is {}=", key));
}

// MaxText's echo. Its base.yml has `log_config: true`, which would bury every note under 700 lines.
void echo_config_on_request(const Config& config) {
  if (!config.demanded("log_config") || !config.flag("log_config")) return;
  const Json values = config.to_json();
  std::vector<std::string> keys;
  for (const auto& item : values.items()) keys.push_back(item.key());
  std::ranges::sort(keys);
  for (const std::string& key : keys)
    write_to_standard_error(fmt::format("Config param {}: {}\n", key, config.text(key)));
}

// A run that fails leaves files too, and its own error comes last.
void run_and_upload(const Command& command, bool as_alias, Config config, Output& output) {
  // A sweep may resume in an earlier folder, so it makes its own claim.
  const bool writes_folder =
      command.name == "tune" || command.name == "load" || config.flag("save_config_to_gcs") ||
      (command.name == "bench" && (config.flag("gcs_metrics") || !config.text("profiler").empty()));
  if (writes_folder && command.name != "sweep")
    config = config.with({{"run_name", claim_run_name(run_files(config))}});
  const RunFiles files = run_files(config);
  const auto upload = [&] {
    if (config.flag("save_config_to_gcs") && command.name != "sweep") save_config(config);
    upload_run_folder(files);
  };
  try {
    (as_alias && command.run_as_alias != nullptr ? command.run_as_alias : command.run)(config, output);
  } catch (const RunError&) {
    try {
      upload();
    } catch (const RunError& error) {
      warn("{}", error.what());
    }
    throw;
  }
  upload();
}

void dispatch(const ProgramOptions& options, const std::vector<std::string>& words, Output& output) {
  if (options.version) {
    output.print("stridewise {}\n", build_name());
    output.set_document({{"version", build_name()}});
    return;
  }
  refuse_unknown_options(std::span(words).first(std::min<size_t>(words.size(), 1)));
  if (options.help || options.help_all) {
    print_help(words.empty() ? "" : words.front(), options.help_all, output);
    return;
  }
  if (words.empty()) throw InputError("give a command: {}; --help says more", join(command_names(), ", "));
  const Command& command = find_command(words.front());
  if (command.run_words != nullptr) return command.run_words({words.begin() + 1, words.end()}, output);
  refuse_unknown_options(words);
  const Config config = load_config(std::span(words).subspan(1), process_environment());
  echo_config_on_request(config);
  if (command.name != "sweep" && command.name != "tune" && !config.sweep_axes().empty()) {
    throw InputError("{} runs one point and takes no sweep.{} axis: use the sweep command, or give one value",
                     command.name, config.sweep_axes().front().key);
  }
  if (!config.text("sweep_shard").empty() && (command.name != "sweep" || !config.text("target").empty()))
    throw InputError("only a sweep that measures has shards; leave sweep_shard out");
  if (command.uses("server") && config.names_a_server() && !config.text("target").empty())
    throw InputError("a server is measured where it runs; leave target out");
  name_unused_keys(command, config);
  run_and_upload(command, words.front() == command.alias, config, output);
}

// Returns the exit status.
template <typename Work>
int reporting_failure(Output& output, Work work) {
  const auto fail = [&](int status, std::string_view message) {
    log_line("error", message);
    output.set_error(message, status);
    return status;
  };
  try {
    work();
    return 0;
  } catch (const InputError& error) {
    return fail(2, error.what());
  } catch (const Error& error) {
    return fail(1, error.what());
  } catch (const std::bad_alloc&) {
    return fail(1, "out of memory: `stridewise estimate` with the same settings shows what fits");
  } catch (const std::exception& error) {
    return fail(1, fmt::format("unexpected failure: {}", error.what()));
  }
}

}  // namespace

int run_command_line(std::vector<std::string> words) {
  ProgramOptions options;
  Output plain(/*as_json=*/false);
  if (const int status = reporting_failure(plain, [&] { options = take_program_options(words); });
      status != 0)
    return status;
  Output output(options.json);
  const int status = reporting_failure(output, [&] { dispatch(options, words, output); });
  return std::max(status, reporting_failure(output, [&] { output.finish(); }));
}

}  // namespace stridewise
