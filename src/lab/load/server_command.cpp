#include "lab/load/server_command.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "config/keys.h"
#include "inference/backend.h"
#include "inference/paged_model.h"
#include "lab/rows/config_file.h"

namespace stridewise::load {
namespace {

// Calls `replace(name)` for each `{NAME}`. The braces of JSON hold no bare name, and stay.
template <typename Replace>
std::string with_names_replaced(std::string_view word, const Replace& replace) {
  std::string result;
  for (size_t at = 0; at < word.size(); ++at) {
    const size_t end = word[at] == '{' ? word.find('}', at) : std::string_view::npos;
    const std::string name =
        end == std::string_view::npos ? "" : std::string(word.substr(at + 1, end - at - 1));
    const bool is_name =
        is_server_value(std::string(kServerValuePrefix) + name) && (at == 0 || word[at - 1] != '$');
    result += is_name ? replace(name) : std::string(1, word[at]);
    at = is_name ? end : at;
  }
  return result;
}

ServerCommand own_server(const Config& config) {
  if (!config.server_values().empty())
    throw InputError("server=stridewise takes the config's own keys, and no {}",
                     config.server_values().front().first);
  ServerCommand command = {.words = {"{program}", "serve", "{config}", "port={port}"},
                           .values = {{"program", own_program().string()}},
                           .own_config = portable_yaml(with_own_server_defaults(config), is_serving_key)};
  for (const auto& [name, value] : process_environment()) {
    if (name.starts_with("M_")) command.environment[name] = std::nullopt;  // the file has them already
  }
  if (!config.text("hf_access_token").empty())
    command.environment["HF_TOKEN"] = config.text("hf_access_token");
  return command;
}

// The command is stored with every row, and shown in reports.
void refuse_secret(const std::string& word, const std::string& api_key) {
  if (!api_key.empty() && (word == api_key || word.ends_with('=' + api_key)))
    throw InputError("server is stored with the results, so write {{api_key}} in place of the key");
  const std::string name = word.substr(0, word.find('='));
  if (name != word && !word.ends_with("={api_key}") &&
      std::ranges::any_of(std::array{"_TOKEN", "_KEY", "_SECRET", "_PASSWORD"},
                          [&](const char* end) { return name.ends_with(end); }))
    throw InputError("server is stored with the results, so set {} in the environment instead", name);
}

}  // namespace

bool is_serving_key(std::string_view key) {
  if (is_among(key, {"max_memory_gb", "chat_template_file", "speculation", "draft_model", "draft_tokens",
                     "prefill_chunk"}))
    return true;
  return is_compiler_flag(key) ||
         (key != "max_prefill_predict_length" && key != "target" &&
          is_among(group_of_key(key), {"Model and tokenizer", "Precision", "Caches and attention", "Machine",
                                       "XLA", "Shape of a model with random weights"}));
}

std::vector<std::string> split_command(std::string_view command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < command.size(); ++at) {
    const char letter = command[at];
    const char next = at + 1 < command.size() ? command[at + 1] : '\0';
    const bool escapes =
        letter == '\\' && next != 0 && (quote == 0 || (quote == '"' && (next == '"' || next == '\\')));
    if (quote == 0 &&
        (std::isspace(static_cast<unsigned char>(letter)) != 0 ||
         (escapes && std::isspace(static_cast<unsigned char>(next)) != 0 && (next != ' ' || !in_word)))) {
      in_word = false;
      continue;
    }
    if (quote == 0 && std::string_view("|&;<>`$").find(letter) != std::string_view::npos)
      throw InputError("server is run without a shell, so its {} means nothing; quote it, or call a script",
                       letter);
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (escapes) {
      words.back() += command[++at];
    } else if (letter == quote || (quote == 0 && (letter == '"' || letter == '\''))) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) throw InputError("server has a {} that is never closed", quote);
  return words;
}

std::vector<std::string> ServerCommand::filled_with(const Overrides& more) const {
  const auto value_of = [&](const std::string& name) {
    const auto own = std::ranges::find(values, name, &Overrides::value_type::first);
    if (own != values.end()) return own->second;
    const auto given = std::ranges::find(more, name, &Overrides::value_type::first);
    return given != more.end() ? given->second : '{' + name + '}';
  };
  std::vector<std::string> filled;
  for (const std::string& word : words) {
    std::string text =
        with_names_replaced(word.starts_with("~/") ? expand_home(word).string() : word, value_of);
    if (!text.empty() || word.empty()) filled.push_back(std::move(text));
  }
  return filled;
}

ServerCommand server_command(const Config& config) {
  if (config.text("server") == kOwnServer) return own_server(config);
  ServerCommand command = {split_command(config.text("server"))};
  if (command.words.empty()) throw InputError("server names no program");
  // `NAME=value program`, as in a shell.
  if (const std::string& first = command.words.front(); first.find('=') < first.find_first_of("/{"))
    command.words.insert(command.words.begin(), "env");
  std::set<std::string> names;
  for (const std::string& word : command.words) {
    refuse_secret(word, config.text("api_key"));
    with_names_replaced(word, [&](const std::string& name) { return *names.insert(name).first; });
  }
  if ((names.erase("port") > 0) != config.text("url").empty())
    throw InputError(
        "server needs {{port}} where its port goes, or else url for the address that it listens at");
  if (names.erase("api_key") > 0 && config.text("api_key").empty())
    throw InputError("server has {{api_key}}; give api_key");
  for (const auto& [key, value] : config.server_values()) {
    const std::string name = key.substr(kServerValuePrefix.size());
    if (names.erase(name) > 0) {
      command.values.emplace_back(name, value);
    } else if (!config.sweeps("server")) {
      throw InputError("{} has no effect, since server has no {{{}}} to fill", key, name);
    }
  }
  if (!names.empty())
    throw InputError("server has {{{0}}}; give server.{0}=VALUE or sweep.server.{0}=A:B", *names.begin());
  return command;
}

Config with_own_server_defaults(const Config& config) {
  return config.text("server") == kOwnServer && !choose_plugin(config)
             ? config.with(fast_cpu_settings(config))
             : config;
}

}  // namespace stridewise::load
