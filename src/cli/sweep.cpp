#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/commands.h"
#include "config/keys.h"
#include "lab/history/history.h"
#include "lab/measure/bench_text.h"
#include "lab/report/report.h"
#include "lab/rows/row_json.h"
#include "lab/search/ranking_text.h"
#include "lab/search/servers/server_sweep.h"
#include "lab/search/target_ranking_text.h"
#include "lab/search/target_sweep.h"
#include "lab/search/worker.h"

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

void save_sweep(RunFiles files, const SweepResult& result, const Json& ranking) {
  record_run(files.history_file, "sweep", result.rows);
  write_file(result.folder / "ranking.json", dump_json(ranking, 2) + '\n');
  if (const auto report = write_run_report(result.folder, result.rows, files.history_file))
    note("the report is {}", report->string());
  save_rows_for_maxtext(result);
  std::error_code no_mark;
  fs::remove(result.unsaved_mark, no_mark);
  if (result.folder == files.folder()) return;
  // A resumed sweep keeps its earlier name, so the upload that ends every command would miss it.
  files.name = result.folder.filename();
  upload_run_folder(files);
}

// What MaxText's sweep prints for each point, which its automation reads.
void print_maxtext_lines(const SweepResult& result, Output& output) {
  for (size_t i = 0; i < result.points.size(); ++i) {
    const Row& row = result.rows[i];
    for (const auto& [name, value] : row.dimensions) {
      if (name.ends_with("_axis_order_product_id") || is_cache_order_key(name))
        output.print("{} {}\n", name, value);
    }
    const fs::path file = result.folder / result.points[i].folder / "result.json";
    if (!row.metrics.empty() && is_present(file)) output.write(maxtext_lines(read_json(file)));
    output.print("Result: {}\n\n", dump_json(row_json(row)));
  }
}

void run_measured_sweep(const Config& config, Output& output, bool as_maxtext) {
  const SweepResult result =
      config.names_a_server() ? load::sweep_servers(config) : sweep_surviving_aborts(config);
  const std::vector<Standing> standings = rank_rows(result.rows);
  output.set_document(rows_json(result.rows));
  if (as_maxtext) print_maxtext_lines(result, output);
  output.write(ranking_text(result, standings));
  const RunFiles files = run_files(config);
  save_sweep(files, result, ranking_json(result, standings));
  upload_requested_logs(files);
  require_sound_points(result.rows);
}

void run_target_sweep(const Config& config, Output& output) {
  const SweepResult result = sweep_target(config);
  const TargetRanking ranking = rank_estimates(result);
  output.set_document(rows_json(result.rows));
  output.write(target_ranking_text(result, ranking, write_shortlist(result, ranking)));
  save_sweep(run_files(config), result, target_ranking_json(result, ranking));

  // That a point does not fit is an answer, and no failure.
  const auto first = std::ranges::find(result.rows, Status::failed, &Row::status);
  if (first == result.rows.end()) return;
  throw RunError("{} of {} points failed to compile; the first: {}",
                 std::ranges::count(result.rows, Status::failed, &Row::status), result.rows.size(),
                 first->reason());
}

void run_any_sweep(const Config& config, Output& output, bool as_maxtext) {
  config.text("target").empty() ? run_measured_sweep(config, output, as_maxtext)
                                : run_target_sweep(config, output);
}

}  // namespace

void run_sweep(const Config& config, Output& output) { run_any_sweep(config, output, false); }

void run_maxtext_sweep(const Config& config, Output& output) { run_any_sweep(config, output, true); }

}  // namespace stridewise
