#include "cli/sweep_files.h"

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "lab/history/history.h"
#include "lab/report/report.h"
#include "lab/rows/row_log.h"
#include "lab/rows/run_files.h"

namespace stridewise {
namespace {

// MaxText's automation looks for this file in the working folder.
void save_rows_for_maxtext(const SweepResult& result) {
  try {
    write_file("./inference_microbenchmark_sweep_results.jsonl", rows_text(result.rows));
  } catch (const RunError& error) {
    throw RunError("{}. All rows are in {}", error.what(), (result.folder / kRowsFile).string());
  }
}

}  // namespace

void save_sweep(const Config& config, const SweepResult& result, const Json& ranking) {
  record_run(config.text("history_file"), "sweep", result.rows);
  write_file(result.folder / "ranking.json", dump_json(ranking, 2) + '\n');
  if (const auto report = write_run_report(result.folder, result.rows, config.text("history_file")))
    note("the report is {}", report->string());
  save_rows_for_maxtext(result);
  std::error_code no_mark;
  std::filesystem::remove(result.unsaved_mark, no_mark);
  // A resumed sweep keeps its earlier name, so the upload that ends every command would miss it.
  if (result.folder != run_folder(config))
    upload_run_folder(config.with({{"run_name", result.folder.filename()}}));
}

}  // namespace stridewise
