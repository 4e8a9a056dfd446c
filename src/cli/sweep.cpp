#include <nlohmann/json.hpp>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/target_sweep.h"
#include "results/history/history.h"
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
  require_sound_points(standings);
}

}  // namespace stridewise
