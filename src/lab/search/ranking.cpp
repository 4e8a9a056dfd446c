#include "lab/search/ranking.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "lab/rows/old_names.h"

namespace stridewise {
namespace {

// That of generate, or else that of the longest prefill. A job's commands may write MaxText's names of any
// era.
double ranked_rate(const Json& given) {
  Json numbers = Json::object();
  for (const auto& item : given.items()) {
    if (item.value().is_number()) numbers[to_lower(item.key())] = item.value();
  }
  const Json metrics = with_current_names(numbers);
  double rate = metrics.value("autoregressive_total_throughput_tokens_per_second", 0.0);
  if (rate > 0) return rate;
  constexpr std::string_view kPrefix = "prefill_";
  long longest = 0;
  for (const auto& item : metrics.items()) {
    if (!item.key().starts_with(kPrefix) || !item.key().ends_with("_tokens_per_second")) continue;
    const long length = std::strtol(item.key().c_str() + kPrefix.size(), nullptr, 10);
    if (length <= longest) continue;
    longest = length;
    rate = item.value().get<double>();
  }
  return rate;
}

Standing standing_of(size_t point, const Json& row) {
  const Json& metrics = row["metrics"];
  Standing standing{.point = point,
                    .status = row["dimensions"].value("status", "failed"),
                    .reason = row["dimensions"].value("reason", ""),
                    .noisy = metrics.value("anchor_noisy", 0) != 0,
                    .tokens_per_second = ranked_rate(metrics),
                    .top_token_agreement = metrics.value("quality_top_token_agreement", 0.0)};
  if (metrics.contains("anchor_speedup")) {
    standing.speedup = {.value = metrics.value("anchor_speedup", 0.0),
                        .low = metrics.value("anchor_speedup_low", 0.0),
                        .high = metrics.value("anchor_speedup_high", 0.0)};
  }
  if (metrics.contains("quality_mean_kl")) standing.mean_kl = metrics.value("quality_mean_kl", 0.0);
  return standing;
}

}  // namespace

std::vector<Standing> rank_rows(const std::vector<Json>& rows) {
  std::vector<Standing> standings;
  standings.reserve(rows.size());
  for (const Json& row : rows) standings.push_back(standing_of(standings.size(), row));
  const auto can_win = [](const Standing& standing) { return standing.status == "ok" && standing.speedup; };
  const auto speedup = [](const Standing& standing) { return standing.speedup.value_or(Interval{}); };
  std::ranges::stable_sort(standings, std::greater{}, [&](const Standing& standing) {
    return std::pair(can_win(standing), speedup(standing).value);
  });
  int rank = 0;
  for (Standing& standing : standings) {
    if (!can_win(standing)) break;
    standing.rank = ++rank;
    // Two 95% intervals fail to overlap far less often than 1 in 20, which allows for the winner being the
    // luckiest of many.
    standing.best = speedup(standing).high >= speedup(standings.front()).low;
  }
  return standings;
}

void require_sound_points(const std::vector<Standing>& standings) {
  const auto is_faulty = [](const Standing& standing) {
    return standing.status == "wrong" || standing.status == "failed";
  };
  if (const auto faulty = std::ranges::find_if(standings, is_faulty); faulty != standings.end()) {
    throw RunError("{} of {} points failed or gave a wrong output; the first: {}",
                   std::ranges::count_if(standings, is_faulty), standings.size(), faulty->reason);
  }
  if (standings.front().rank == 0)
    throw RunError("no point can win; the first: {}", standings.front().reason);
}

}  // namespace stridewise
