#include "lab/search/tuning/starting_point.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "lab/measure/points.h"

namespace stridewise {

Config timing_only_the_ranked_call(const Config& config, Lab& lab) {
  constexpr const char* kStages = "inference_microbenchmark_stages";
  if (std::ranges::count(config.list(kStages), "generate") > 0) {
    return config.with({{kStages, "generate"}, {"profiler", ""}});
  }
  const int length = lab.prepare(config).plan.longest_prefill();
  return config.with({{kStages, "prefill"},
                      {"inference_microbenchmark_prefill_lengths", std::to_string(length)},
                      {"profiler", ""}});
}

void check_choices(const Config& config, const std::vector<Choice>& choices, Lab& lab) {
  const BenchSetup start = lab.prepare(config);
  for (const Choice& choice : choices) {
    for (const Overrides& option : choice.options) {
      try {
        const BenchSetup setup = lab.prepare(config.with(option));
        if (setup.architecture() != start.architecture() ||
            setup.session->model().path != start.session->model().path) {
          throw InputError(
              "this is another model, and tune finds the settings of one; compare models with sweep");
        }
      } catch (const InputError& error) {
        throw InputError("at {}: {}", arguments_text(option), error.what());
      }
    }
  }
}

Overrides starting_settings(const Config& config, const std::vector<Choice>& given, Lab& lab) {
  const auto fits = [&](const Overrides& settings) {
    try {
      return lab.fits(lab.prepare(config.with(settings)));
    } catch (const InputError&) {
      return false;  // the config may make sense only with a swept value; if not, `check_choices` says why
    }
  };
  Overrides settings;
  for (const Choice& choice : given) {
    if (!sizes_the_work(choice)) continue;
    const bool is_listed = including_start(choice, config).options.size() == choice.options.size();
    if ((is_listed || config.demanded(choice.options.front().front().first)) && fits(settings)) continue;
    const auto first = std::ranges::find_if(
        choice.options, [&](const Overrides& option) { return fits(merged(settings, option)); });
    settings = merged(settings, first != choice.options.end() ? *first : choice.options.front());
  }
  return settings;
}

Overrides tuned_keys(const Config& start, const std::vector<Choice>& choices) {
  Overrides keys;
  for (const char* key : {kPrefillOrderKey, kArOrderKey, "compute_axis_order", "reshape_q", "attention"}) {
    keys.emplace_back(key, start.text(key));
  }
  for (const Choice& choice : choices) {
    if (!choice.options.empty())
      keys = merged(keys, including_start({.options = {choice.options.back()}}, start).options.front());
  }
  return keys;
}

std::string workload_text(const BenchSetup& setup) {
  if (!setup.plan.generate)
    return fmt::format("a prefill of {} tokens", with_thousands(setup.plan.longest_prefill()));
  return fmt::format("a step of {} at {} tokens", count_text(setup.settings.slots, "sequence"),
                     with_thousands(setup.plan.cache_fill));
}

Overrides workload_within(double seconds, const Config& config, const std::vector<Choice>& given, Lab& lab) {
  // A search opens, fills and steps its caches so often that it costs about this many readings of them.
  constexpr double kReadingsOfCache = 4000;
  const auto is_given = [&](const char* key) { return config.origin(key) != Origin::builtin; };
  const BenchSetup usual = lab.prepare(config);
  if (std::ranges::any_of(std::array{"per_device_batch_size", "max_prefill_predict_length",
                                     "max_target_length", "cache_fill"},
                          is_given) ||
      std::ranges::any_of(given, sizes_the_work) || !usual.plan.generate)
    return {};
  const std::optional<cpu::Limits> limits = lab.limits(usual);
  Overrides smaller;
  // The batch and the length take turns.
  for (const auto& [batch, length] :
       {std::pair{8, 2048}, {8, 1024}, {4, 1024}, {4, 512}, {2, 512}, {2, 256}, {1, 256}}) {
    const BenchSetup setup = lab.prepare(config.with(smaller));
    const auto cache = static_cast<double>(setup.engine_bytes().cache);
    if (!limits || (lab.fits(setup) && kReadingsOfCache * cache <= seconds * limits->memory_bytes_per_second))
      break;
    smaller = {{"per_device_batch_size", std::to_string(batch)},
               {"max_prefill_predict_length", std::to_string(length / 2)},
               {"max_target_length", std::to_string(length)}};
  }
  return smaller;
}

}  // namespace stridewise
