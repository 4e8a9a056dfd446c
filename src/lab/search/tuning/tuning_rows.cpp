#include "lab/search/tuning/tuning_rows.h"

#include <nlohmann/json.hpp>

#include "lab/measure/outcome.h"

namespace stridewise {

Json measured_row(const BenchSetup& setup, const std::optional<Measurement>& measurement,
                  const std::optional<Fault>& fault, const std::string& tag, Overrides tuned) {
  BenchSetup named = setup;
  named.config = setup.config.with({{"run_name", setup.config.text("run_name") + "/" + tag}});
  for (auto& [key, value] : tuned) value = setup.config.text(key);
  const int pair_id = order_pair_id(setup.settings.prefill_order, setup.settings.ar_order);
  const Fault outcome = fault.value_or(Fault{"ok", ""});
  return point_row({.settings = std::move(tuned), .pair_id = std::to_string(pair_id), .run_tag = tag}, named,
                   {outcome.status, outcome.reason, measurement});
}

Json trial_row(const Trial& trial, const Config& start, const Overrides& tuned, int start_tokens,
               const Aim& aim) {
  Json dimensions = {{"race", trial.race}};
  for (const auto& [key, value] : merged(tuned, trial.settings)) dimensions[key] = value;
  dimensions["status"] = trial.fault ? trial.fault->status : "ok";
  dimensions["reason"] = trial.fault ? trial.fault->reason : "";

  Json metrics = Json::object();
  if (trial.speedup) {
    // `anchor_speedup` is a ratio of tokens a second in every row, whatever the goal.
    const double tokens = aim.is_latency() ? static_cast<double>(trial.tokens) / start_tokens : 1;
    metrics = {{"anchor_speedup", tokens * trial.speedup->value},
               {"anchor_speedup_low", tokens * trial.speedup->low},
               {"anchor_speedup_high", tokens * trial.speedup->high},
               {"trial_time_in_ms", 1000 * trial.step_seconds},
               {"trial_tokens", trial.tokens}};
    if (const std::optional<Quality> quality = aim.quality_of(start.with(trial.settings))) {
      metrics["quality_mean_kl"] = quality->distance.mean_kl();
    }
  }
  return {{"metrics", std::move(metrics)}, {"dimensions", std::move(dimensions)}};
}

}  // namespace stridewise
