#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "measure/lab.h"
#include "results/bench_text.h"
#include "results/history/history.h"
#include "results/result.h"
#include "results/run_files.h"
#include "search/outcome.h"

namespace stridewise {

void run_bench(const Config& config, Output& output) {
  Lab lab;
  const BenchSetup setup = lab.prepare(config);
  const Outcome outcome = outcome_of(setup, lab.measure(setup, asks_for_quality(config)));
  const Measurement& measurement = outcome.measurement.value();
  warn_of_large_loss(measurement, "these settings");

  const Json groups = result_groups(setup, measurement);
  const Json row = point_row(lone_point(config), setup, outcome);
  Json document = result_document(setup, measurement);
  document["dimensions"] = row["dimensions"];
  output.set_document(document);
  output.print("{}\n{}\n", maxtext_lines(groups), bench_summary(groups, measurement));
  for (const Profile& profile : measurement.profiles) output.print("{}\n", operation_table(profile));
  if (setup.plan.profile)
    output.print("Traces for Perfetto are below {}\n\n", profile_folder(config).string());
  output.print("{}\n", dump_json(groups));  // MaxText's last line

  record_run(config.text("history_file"), "bench", {&row, 1});
  save_profiles(config, measurement.profiles);
  save_requested_logs(config, document);
  upload_requested_logs(config);
  if (!outcome.reason.empty()) throw RunError("{}", outcome.reason);
}

}  // namespace stridewise
