#include "lab/search/tuning/tuning_rows.h"

#include "config/keys.h"
#include "lab/measure/outcome.h"

namespace stridewise {

Row measured_row(const BenchSetup& setup, const std::optional<Measurement>& measurement,
                 const std::optional<Fault>& fault, const std::string& tag, Overrides tuned) {
  BenchSetup named = setup;
  named.config = setup.config.with({{"run_name", run_files(setup.config).name + "/" + tag}});
  for (auto& [key, value] : tuned) value = setup.config.text(key);
  std::erase_if(
      tuned, [](const auto& setting) { return is_cache_order_key(setting.first) && setting.second.empty(); });
  const int pair_id = order_pair_id(setup.settings.prefill_order, setup.settings.ar_order);
  return point_row({.settings = std::move(tuned), .pair_id = std::to_string(pair_id), .run_tag = tag}, named,
                   {fault, measurement});
}

Row trial_row(const Trial& trial, const Config& start, const Overrides& tuned, int start_tokens,
              const Aim& aim) {
  Row row{.dimensions = merged(merged({{"race", trial.race}}, tuned), trial.settings), .is_trial = true};
  row.set_outcome(trial.fault);
  if (!trial.speedup) return row;
  // `anchor_speedup` is a ratio of tokens a second in every row, whatever the goal.
  const double tokens = aim.is_latency() ? static_cast<double>(trial.tokens) / start_tokens : 1;
  row.metrics = {{"anchor_speedup", tokens * trial.speedup->value},
                 {"anchor_speedup_low", tokens * trial.speedup->low},
                 {"anchor_speedup_high", tokens * trial.speedup->high},
                 {"trial_time_in_ms", 1000 * trial.step_seconds},
                 {"trial_tokens", static_cast<double>(trial.tokens), true}};
  if (const std::optional<Quality> quality = aim.quality_of(start.with(trial.settings)))
    row.set_metric({"quality_mean_kl", quality->distance.mean_kl()});
  return row;
}

}  // namespace stridewise
