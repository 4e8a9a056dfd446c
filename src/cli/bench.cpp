#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "lab/history/history.h"
#include "lab/measure/bench.h"
#include "lab/measure/bench_text.h"
#include "lab/rows/run_files.h"

namespace stridewise {

void run_bench(const Config& config, Output& output) {
  const RunFiles files = run_files(config);
  const auto [outcome, groups, row, document] = run_benchmark(config);
  const Measurement& measurement = outcome.measurement.value();
  output.set_document(document);
  output.print("{}\n{}\n", maxtext_lines(groups), bench_summary(groups, measurement));
  for (const Profile& profile : measurement.profiles) output.print("{}\n", operation_table(profile));
  if (!measurement.profiles.empty())
    output.print("Traces for Perfetto are below {}\n\n", files.profile_folder().string());
  output.print("{}\n", dump_json(groups));  // MaxText's last line

  record_run(files.history_file, "bench", {&row, 1});
  save_profiles(files, measurement.profiles);
  save_requested_logs(files, document);
  upload_requested_logs(files);
  if (outcome.fault) throw RunError("{}", outcome.fault->reason);
}

}  // namespace stridewise
