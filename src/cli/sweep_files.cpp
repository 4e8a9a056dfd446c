#include "cli/sweep_files.h"

#include "base/files.h"
#include "base/log.h"
#include "results/history/history.h"
#include "results/report/report.h"
#include "results/run_files.h"

namespace stridewise {

void save_sweep(const Config& config, const SweepResult& result, const Json& ranking) {
  std::string lines;
  for (const Json& row : result.rows) lines += dump_json(row) + '\n';
  write_file(result.folder / "ranking.json", dump_json(ranking, 2) + '\n');
  write_file("inference_microbenchmark_sweep_results.jsonl", lines);
  record_run(config.text("history_file"), "sweep", result.rows);
  if (const auto report = write_run_report(result.folder, result.rows, config.text("history_file")))
    note("the report is {}", report->string());
  // A resumed sweep keeps its earlier name, so the upload that ends every command would miss it.
  if (result.folder != run_folder(config))
    upload_run_folder(config.with({{"run_name", result.folder.filename()}}));
}

}  // namespace stridewise
