#include "cli/target_sweep.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/sweep_files.h"
#include "lab/search/target_ranking_text.h"
#include "lab/search/target_sweep.h"

namespace stridewise {
namespace {

// That a point does not fit is an answer, and no failure.
void require_compiled_points(const std::vector<Json>& rows) {
  const auto failed = [](const Json& row) { return row["dimensions"].value("status", "") == "failed"; };
  if (const auto first = std::ranges::find_if(rows, failed); first != rows.end()) {
    throw RunError("{} of {} points failed to compile; the first: {}", std::ranges::count_if(rows, failed),
                   rows.size(), (*first)["dimensions"].value("reason", ""));
  }
}

}  // namespace

void run_target_sweep(const Config& config, Output& output) {
  const SweepResult result = sweep_target(config);
  const TargetRanking ranking = rank_estimates(config, result);
  output.set_document(result.rows);
  output.write(target_ranking_text(result, ranking, write_shortlist(result, ranking)));
  save_sweep(config, result, target_ranking_json(result, ranking));
  require_compiled_points(result.rows);
}

}  // namespace stridewise
