#include "lab/search/tuning/precision.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "lab/measure/points.h"

namespace stridewise {
namespace {

bool loses_more(const Rounding& tried, const Rounding& start) {
  const auto narrows = [](const std::string& type, const std::string& before) {
    return type != before && type != "float32";
  };
  const Rounding::Weights& weights = tried.weights;
  const bool rounds_weights =
      !weights.quantization.empty() &&
      (weights.quantization != start.weights.quantization || weights.rules_file != start.weights.rules_file);
  const bool rounds_cache =
      tried.quantizes_cache && (tried.cache_type != start.cache_type || tried.cache_axis != start.cache_axis);
  return rounds_weights || rounds_cache || narrows(weights.type, start.weights.type) ||
         narrows(weights.activation_type, start.weights.activation_type);
}

// What gains most for the least loss comes first, since a short budget may not reach the end.
Choice usual_weights(const Config& start) {
  Choice choice{.name = "quantization"};
  for (const std::string& type :
       std::vector<std::string>{"int8", rounding_of(start).weights.quantization, "int4", "int8w", ""}) {
    const Overrides option = {{"quantization", type}};
    if (std::ranges::count(choice.options, option) == 0) choice.options.push_back(option);
  }
  return choice;
}

Choice usual_caches(const Config& start) {
  const auto option = [](const char* quantized, const std::string& type) {
    return Overrides{{"quantize_kvcache", quantized}, {"kv_quant_dtype", type}};
  };
  Choice choice{"cache type", {option("False", start.text("kv_quant_dtype"))}};
  if (!start.text("kv_quant_axis").empty()) {
    choice.options.push_back(option("True", "int8"));
    choice.options.push_back(option("True", "int4"));
  }
  return including_start(choice, start);
}

// Quality does not depend on the batch or the lengths, so the rest of the measurement is made tiny.
Quality measured_quality(const Config& config, Lab& lab) {
  const Config tiny = config.with({{"per_device_batch_size", "1"},
                                   {"max_prefill_predict_length", "8"},
                                   {"max_target_length", "16"},
                                   {"cache_fill", "-1"},
                                   {"inference_microbenchmark_stages", "generate"},
                                   {"inference_microbenchmark_loop_iters", "1"}});
  return lab.measure(lab.prepare(tiny), true).quality.value();
}

}  // namespace

bool sets_precision(const Choice& choice) {
  return std::ranges::any_of(choice.options.back(),
                             [](const auto& setting) { return is_precision_key(setting.first); });
}

Choice precision_choice(const Config& start, const std::vector<Choice>& given, bool has_limit,
                        std::vector<std::string>& notes) {
  const auto is_given = [&](const char* key) {
    return std::ranges::any_of(given, [&](const Choice& choice) { return choice.sets(key); });
  };
  Choice all{.options = {{}}};
  if (has_limit && !is_given("quantization")) all = crossed(all, usual_weights(start));
  for (const Choice& choice : given) {
    if (sets_precision(choice)) all = crossed(all, including_start(choice, start));
  }
  if (has_limit && !is_given("quantize_kvcache") && !is_given("kv_quant_dtype")) {
    all = crossed(all, usual_caches(start));
  }
  if (has_limit) return all;

  std::vector<std::string> left_out;
  std::erase_if(all.options, [&](const Overrides& option) {
    if (!loses_more(rounding_of(start.with(option)), rounding_of(start))) return false;
    left_out.push_back(arguments_text(option));
    return true;
  });
  if (!left_out.empty()) {
    notes.push_back("lossy settings are tried only under a limit such as max_kl=0.02, so these were not: " +
                    join(left_out, "; "));
  }
  return all;
}

void judge_precisions(const Config& start, const Choice& choice, Lab& lab, const Clock& clock,
                      double deadline, Aim& aim, std::vector<std::string>& notes) {
  aim.set_quality(start, measured_quality(start, lab));
  std::set<Rounding::Weights> hopeless_weights;  // over the limit even with an unquantized cache
  double longest = 0;
  int unjudged = 0;
  for (const Overrides& option : choice.options) {
    const Config config = start.with(option);
    const Rounding rounding = rounding_of(config);
    if (aim.quality_of(config) || hopeless_weights.contains(rounding.weights)) continue;
    const double began = clock();
    if (began + longest > deadline) {
      ++unjudged;
      continue;
    }
    const auto fault = fault_of_running([&] { aim.set_quality(config, measured_quality(config, lab)); });
    if (fault) notes.push_back(fmt::format("at {}: {}", arguments_text(option), fault->reason));
    if (aim.fault_of_quality(config) && !rounding.quantizes_cache) hopeless_weights.insert(rounding.weights);
    longest = std::max(longest, clock() - began);
  }
  if (unjudged > 0) {
    notes.push_back(fmt::format(
        "the budget left no time to measure the KL of {} precisions, so they were not tried", unjudged));
  }
}

}  // namespace stridewise
