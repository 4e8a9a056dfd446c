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
#include "config/keys.h"
#include "lab/rows/build.h"
#include "lab/rows/run_files.h"

namespace stridewise {
namespace {

struct Options {
  bool json = false;
  bool help = false;
  bool version = false;
};

// Takes the options out of the words, wherever they stand before `--`. The rest is another program's.
Options take_options(std::vector<std::string>& words) {
  const auto take = [&](const char* option) {
    const auto end = std::ranges::find(words, "--");
    const auto kept = std::remove(words.begin(), end, option);
    const bool found = kept != end;
    words.erase(kept, end);
    return found;
  };
  Options options{.json = take("--json"), .version = take("--version")};
  for (const char* spelling : {"--help", "-h"}) options.help = take(spelling) || options.help;
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    options.help = true;
  }
  return options;
}

void refuse_unknown_options(std::span<const std::string> words) {
  for (const std::string& word : words) {
    if (!word.starts_with('-')) continue;
    const std::string option = word.substr(0, word.find('='));
    const std::string_view key = key_for_foreign_option(option.substr(option.starts_with("--") ? 2 : 1));
    if (!key.empty())
      throw InputError("unknown option {}: settings are key=value, and this one is {}=", option, key);
    throw InputError(
        "unknown option {}: the options are --json, --help and --version, and settings are key=value",
        option);
  }
}

// MaxText's echo. Its base.yml has `log_config: true`, which would bury every note under 700 lines.
void echo_config_on_request(const Config& config) {
  if (!config.demanded("log_config") || !config.flag("log_config")) return;
  const Json values = config.to_json();
  std::vector<std::string> keys;
  for (const auto& item : values.items()) keys.push_back(item.key());
  std::ranges::sort(keys);
  for (const std::string& key : keys) fmt::print(stderr, "Config param {}: {}\n", key, config.text(key));
}

// A run that fails leaves files too, and its own error comes last.
void run_and_upload(const Command& command, const Config& config, Output& output) {
  check_output_addresses(config);
  const auto upload = [&] {
    if (config.flag("save_config_to_gcs") && command.name != "sweep") save_config(config);
    upload_run_folder(config);
  };
  try {
    command.run(config, output);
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

void dispatch(const Options& options, const std::vector<std::string>& words, Output& output) {
  if (options.version) {
    output.print("stridewise {}\n", build_name());
    output.set_document({{"version", build_name()}});
    return;
  }
  refuse_unknown_options(std::span(words).first(std::min<size_t>(words.size(), 1)));
  if (options.help) {
    print_help(words.empty() ? "" : words.front(), output);
    return;
  }
  if (words.empty()) throw InputError("give a command: {}; --help says more", join(command_names(), ", "));
  const Command& command = find_command(words.front());
  if (command.run_words != nullptr) return command.run_words(std::span(words).subspan(1), output);
  refuse_unknown_options(words);
  const Config config = load_config(std::span(words).subspan(1), process_environment());
  echo_config_on_request(config);
  if (command.name != "sweep" && command.name != "tune" && !config.sweep_axes().empty()) {
    throw InputError("{} runs one point and takes no sweep.{} axis: use the sweep command, or give one value",
                     command.name, config.sweep_axes().front().key);
  }
  if (!config.text("sweep_shard").empty() && (command.name != "sweep" || !config.text("target").empty()))
    throw InputError("only a sweep that measures has shards; leave sweep_shard out");
  run_and_upload(command, config, output);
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
  const Options options = take_options(words);
  Output output(options.json);
  const int status = reporting_failure(output, [&] { dispatch(options, words, output); });
  return std::max(status, reporting_failure(output, [&] { output.finish(); }));
}

}  // namespace stridewise
