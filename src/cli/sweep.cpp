#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/target_sweep.h"
#include "results/history/history.h"
#include "results/report/report.h"
#include "results/run_files.h"
#include "search/ranking.h"
#include "search/ranking_text.h"
#include "search/worker.h"

namespace stridewise {

void run_sweep(const Config& config, Output& output) {
  if (!config.text("target").empty()) return run_target_sweep(config, output);
  const SweepResult result = sweep_surviving_aborts(config);
  const std::vector<Standing> standings = rank_rows(result.rows);
  output.set_document(result.rows);
  output.write(ranking_text(result, standings));

  std::string lines;
  for (const Json& row : result.rows) lines += dump_json(row) + '\n';
  write_file(result.folder / "ranking.json", dump_json(ranking_json(result, standings), 2) + '\n');
  write_file("inference_microbenchmark_sweep_results.jsonl", lines);
  record_run(config.text("history_file"), "sweep", result.rows);
  if (const auto report = write_run_report(result.folder, result.rows, config.text("history_file")))
    note("the report is {}", report->string());
  // A resumed sweep keeps its earlier name.
  if (result.folder != run_folder(config))
    upload_run_folder(config.with({{"run_name", result.folder.filename()}}));
  upload_requested_logs(config);
  require_sound_points(standings);
}

}  // namespace stridewise
