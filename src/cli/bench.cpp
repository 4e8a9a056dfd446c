#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "measure/lab.h"
#include "results/bench_text.h"
#include "results/result.h"
#include "results/run_files.h"

namespace stridewise {

void run_bench(const Config& config, Output& output) {
  Lab lab;
  const BenchSetup setup = lab.prepare(config);
  const Measurement measurement = lab.measure(setup, asks_for_quality(config));
  warn_of_large_loss(measurement, "these settings");

  const Json groups = result_groups(setup, measurement);
  const Json document = result_document(setup, measurement);
  output.set_document(document);
  output.print("{}\n{}\n", maxtext_lines(groups), bench_summary(groups, measurement));
  for (const Profile& profile : measurement.profiles) output.print("{}\n", operation_table(profile));
  if (setup.plan.profile)
    output.print("Traces for Perfetto are below {}\n\n", profile_folder(config).string());
  output.print("{}\n", dump_json(groups));  // MaxText's last line

  save_profiles(config, measurement.profiles);
  save_requested_logs(config, document);
  if (config.flag("save_config_to_gcs")) save_config(config);
  if (!measurement.check.passed()) throw RunError("{}", wrong_output_text(measurement.check));
  if (exceeds_kl_limit(config, measurement))
    throw RunError("the mean KL is above max_kl={}", config.text("max_kl"));
}

}  // namespace stridewise
