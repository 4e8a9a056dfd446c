// Made-up rows whose best point and figures the tests know.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "config/axis_order.h"
#include "lab/report/report.h"
#include "support/rows.h"

namespace stridewise::testing {

/// As MaxText writes it: no interval, no anchor and no limits.
inline Json maxtext_row(const AxisOrder& prefill, const AxisOrder& autoregressive, double step_in_ms) {
  return {{"metrics",
           {{"autoregressive_step_in_ms", step_in_ms},
            {"autoregressive_total_throughput_tokens_per_second", 8000 / step_in_ms}}},
          {"dimensions",
           {{"model_name", "llama2-7b"},
            {"prefill_cache_axis_order", order_text(prefill)},
            {"ar_cache_axis_order", order_text(autoregressive)},
            {"run_name", "run/point"},
            {"oom", "False"}}}};
}

/// The anchor takes 40 ms. A step does 2 operations a byte, at half of the memory's 20 GB a second.
inline Json own_row(const AxisOrder& prefill, const AxisOrder& autoregressive, double step_in_ms) {
  Json row = maxtext_row(prefill, autoregressive, step_in_ms);
  const double speedup = 40 / step_in_ms;
  row["metrics"].update({{"anchor_speedup", speedup},
                         {"anchor_speedup_low", 0.99 * speedup},
                         {"anchor_speedup_high", 1.01 * speedup},
                         {"quality_mean_kl", 0.003},
                         {"autoregressive_gigaops_per_second", 20},
                         {"autoregressive_traffic_gb_per_second", 10},
                         {"autoregressive_share_of_memory_limit", 0.5},
                         {"autoregressive_share_of_limit", 0.5},
                         {"machine_memory_gb_per_second", 20},
                         {"machine_float_gigaops_per_second", 160}});
  row["dimensions"].update({{"row_format", "1"}, {"status", "ok"}, {"device", "a processor"}});
  return row;
}

/// 20 ms, and 1 more for each place that an order lies past 0213 (prefill) or 0231, counting round.
inline std::vector<Json> full_sweep(Json (*row_of)(const AxisOrder&, const AxisOrder&, double)) {
  const std::vector<AxisOrder> orders = all_axis_orders();
  std::vector<Json> rows;
  rows.reserve(576);
  for (int pair = 0; pair < 576; ++pair) {
    rows.push_back(
        row_of(orders[pair / 24], orders[pair % 24], 20 + (pair / 24 + 22) % 24 + (pair + 21) % 24));
  }
  return rows;
}

/// With a history that does not exist.
inline std::string page_of_rows(const std::vector<Json>& rows, const std::filesystem::path& folder) {
  return report_page({{.rows = typed_rows(rows)}, folder, (folder / "history.sqlite").string()});
}

}  // namespace stridewise::testing
