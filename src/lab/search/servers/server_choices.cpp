#include "lab/search/servers/server_choices.h"

#include <algorithm>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "config/keys.h"
#include "inference/backend.h"
#include "lab/load/server_command.h"
#include "lab/load/workload.h"

namespace stridewise::load {
namespace {

// What usually gains most comes first, since a short budget may not reach the end.
std::vector<Choice> own_server_choices(const Config& config) {
  const int concurrency = workload_of(config).pressure.concurrency;
  const int crowd = concurrency > 0 ? concurrency : 32;
  const auto counts = [](std::initializer_list<int> numbers) {
    std::vector<std::string> texts;
    for (const int number : numbers) texts.push_back(std::to_string(std::max(number, 1)));
    return texts;
  };
  std::vector<Choice> choices;
  if (config.number("max_kl") >= 0) choices.push_back(choice_of_key("quantization", {"int8", "int4"}));
  choices.push_back(choice_of_key("per_device_batch_size", counts({crowd, crowd / 2})));
  choices.push_back(choice_of_key(kArOrderKeys.cache, {"0,2,1,3", "0,2,3,1"}));
  choices.push_back({"cache type", {{{"quantize_kvcache", "True"}, {"kv_quant_axis", "dkv"}}}});
  if (choose_plugin(config)) return choices;
  choices.insert(choices.end() - 2, choice_of_key("prefill_chunk", counts({64, 512})));
  choices.push_back(choice_of_key("speculation", {"off", "lookup"}));
  choices.push_back(
      choice_of_key("threads", counts({default_threads(), usable_cores(), default_threads() * 3 / 4})));
  return choices;
}

}  // namespace

ServerChoices server_choices(const Config& config) {
  ServerChoices found = {.choices = given_choices(config)};
  for (const Choice& choice : found.choices) {
    for (const auto& [key, first_value] : choice.options.front()) {
      if (is_among(key, {"prompt_tokens", "output_tokens", "shared_prefix", "dataset_file", "requests",
                         "max_ttft_ms", "max_tpot_ms"}))
        throw InputError("tune finds the settings for one workload; compare several values of {} with sweep",
                         key);
      const bool has_own = config.origin(key) != Origin::builtin || group_of_key(key) != kLoadGroup;
      found.start.emplace_back(key, has_own ? config.text(key) : first_value);
    }
  }
  if (config.text("server") == kOwnServer) {
    for (Choice& choice : own_server_choices(config.with(found.start))) {
      const Overrides& keys = choice.options.front();
      if (std::ranges::any_of(keys, [&](const auto& setting) {
            return config.demanded(setting.first) || config.sweeps(setting.first);
          }))
        continue;
      found.choices.push_back(std::move(choice));
    }
  }
  if (found.choices.empty())
    throw InputError(
        "there is nothing to tune; put {{NAME}} in the server's command, and give sweep.server.NAME=A:B");
  return found;
}

}  // namespace stridewise::load
