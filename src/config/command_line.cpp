// Reading a config's arguments and environment variables.
#include <unistd.h>

#include <array>
#include <ctime>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/layer.h"
#include "config/sources.h"

namespace stridewise {
namespace {

struct CommandLine {
  std::string config_file;
  Overrides pairs;
};

bool is_config_file(const std::string& word, bool is_first) {
  const std::string lower = to_lower(word);
  const bool yaml = lower.ends_with(".yml") || lower.ends_with(".yaml");
  const bool exists = is_present(expand_home(word));
  if (word.find('=') != std::string::npos) return yaml && exists;
  return yaml || (is_first && exists && !is_folder(expand_home(word)));
}

const char* likely_key_of(std::string_view value) {
  if (value.ends_with(".json")) return "inference_metadata_file";
  if (value.find('/') != std::string_view::npos) return "model";
  return value.find_first_of("0123456789") != std::string_view::npos ? "target" : "prompt";
}

CommandLine split_command_line(std::span<const std::string> arguments) {
  CommandLine line;
  for (const std::string& word : arguments) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos && to_lower(word).ends_with(".gguf")) {
      line.pairs.emplace_back("model", word);
    } else if (is_config_file(word, &word == arguments.data())) {
      if (!line.config_file.empty()) {
        throw InputError("two config files, {} and {}; name one in the other's base_config", line.config_file,
                         word);
      }
      line.config_file = word;
    } else if (equals != std::string::npos && equals > 0) {
      line.pairs.emplace_back(trim(word.substr(0, equals)), word.substr(equals + 1));
    } else if (!line.pairs.empty() && line.pairs.back().second.ends_with(',')) {
      line.pairs.back().second += " " + word;  // the shell cut `stages=prefill, generate` in two
    } else if (!trim(word).empty()) {
      throw InputError(
          "'{0}' is neither a config file nor key=value; give its key, as in {1}={0}, or quote a value that "
          "has spaces",
          word, likely_key_of(word));
    }
  }
  return line;
}

Layer environment_layer(const Environment& environment, const Layer& arguments) {
  LayerBuilder builder(Origin::environment);
  for (const auto& [variable, typed] : environment) {
    if (!variable.starts_with("M_")) continue;
    const std::string name = to_lower(variable.substr(2));
    if (variable.find_first_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos) {
      warn("ignoring the variable {}, which is not in upper case", variable);
    } else if (!is_known_name(name)) {
      warn("ignoring the variable {}: {}", variable, unknown_key_message(name));
    } else if (arguments.settings.contains(name)) {
      throw InputError("{} is set both as an argument and by the variable {}; remove one", name, variable);
    } else {
      try {
        builder.add(name, typed);
      } catch (const InputError& error) {
        throw InputError("the variable {}: {}", variable, error.what());
      }
    }
  }
  return builder.layer();
}

std::string local_time_text() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d-%H-%M", localtime_r(&now, &parts))};
}

}  // namespace

Environment process_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

ConfigSources read_sources(std::span<const std::string> arguments, const Environment& environment) {
  const CommandLine line = split_command_line(arguments);
  const Layer typed = layer_of(line.pairs, Origin::argument);
  ConfigSources sources;
  if (!line.config_file.empty()) sources.files = read_config_files(expand_home(line.config_file));
  sources.demands = environment_layer(environment, typed);
  overlay(sources.demands, typed);
  if (const auto jobset = environment.find("JOBSET_NAME"); jobset != environment.end()) {
    sources.jobset_name = jobset->second;
  }
  sources.start_time = local_time_text();
  return sources;
}

}  // namespace stridewise
