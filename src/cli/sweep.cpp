#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/sweep_files.h"
#include "cli/target_sweep.h"
#include "lab/rows/run_files.h"
#include "lab/search/ranking.h"
#include "lab/search/ranking_text.h"
#include "lab/search/worker.h"

namespace stridewise {

void run_sweep(const Config& config, Output& output) {
  if (!config.text("target").empty()) return run_target_sweep(config, output);
  const SweepResult result = sweep_surviving_aborts(config);
  const std::vector<Standing> standings = rank_rows(result.rows);
  output.set_document(result.rows);
  output.write(ranking_text(result, standings));
  save_sweep(config, result, ranking_json(result, standings));
  upload_requested_logs(config);
  require_sound_points(standings);
}

}  // namespace stridewise
