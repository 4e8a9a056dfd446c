#include "lab/search/ranking.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/error.h"

namespace stridewise {
namespace {

std::optional<double> positive(std::optional<double> value) { return value > 0 ? value : std::nullopt; }

// The first metric with this beginning and end. MaxText has spelled the middle in several ways.
std::string metric_like(const Row& row, std::string_view beginning, std::string_view end) {
  for (const Metric& metric : row.metrics) {
    if (metric.name.starts_with(beginning) && metric.name.ends_with(end)) return metric.name;
  }
  return "";
}

std::optional<Interval> speedup_of(const Row& row, const Speed& speed) {
  const std::optional<double> speedup = positive(row.metric("anchor_speedup"));
  if (!speedup) {  // the tuner's starting point is its anchor
    return speed.rate && row.dimension("run_tag") == "start" ? std::optional(Interval{1, 1, 1})
                                                             : std::nullopt;
  }
  return Interval{*speedup, positive(row.metric("anchor_speedup_low")).value_or(*speedup),
                  positive(row.metric("anchor_speedup_high")).value_or(*speedup)};
}

std::optional<Interval> rate_of(const Row& row, const Speed& speed) {
  if (!speed.rate) return std::nullopt;
  if (row.is_of_a_load()) return Interval{*speed.rate, *speed.rate, *speed.rate};
  const auto at = [&](const char* end) {
    const std::optional<double> time = positive(row.metric(speed.time_metric + end));
    return time && speed.time_in_ms ? *speed.rate * *speed.time_in_ms / *time : *speed.rate;
  };
  return Interval{*speed.rate, at("_high"), at("_low")};
}

std::optional<Interval> score_of_cost(std::optional<double> cost) {
  return cost > 0 ? std::optional(Interval{1 / *cost, 1 / *cost, 1 / *cost}) : std::nullopt;
}

double cost_in_cycles(const Row& row) {
  const CyclesRule rule = cycles_rule(row);
  const double tokens = rule.per_token ? std::max(row.metric("global_batch_size").value_or(1), 1.0) : 1;
  return estimated_cycles(row, rule) / tokens;
}

std::optional<Interval> score_of(const Row& row, const Speed& speed, Basis basis) {
  switch (basis) {
    case Basis::speedup: return speedup_of(row, speed);
    case Basis::rate: return rate_of(row, speed);
    case Basis::time: return score_of_cost(speed.time_in_ms);
    case Basis::cycles: return score_of_cost(cost_in_cycles(row));
    default: return score_of_cost(row.metric(kEstimatedBytes));
  }
}

}  // namespace

Speed speed_of(const Row& row) {
  if (row.is_of_a_load() && (row.is_ours() || row.is_trial))
    return {positive(row.metric("output_throughput")), positive(row.metric("median_tpot_ms")),
            "median_tpot_ms"};
  Speed speed{.time_metric = metric_like(row, "autoregressive_", "step_in_ms")};
  std::optional<double> tokens = row.metric(metric_like(row, "autoregressive_", "global_batch_size"));
  if (row.is_trial) {
    speed.time_metric = "trial_time_in_ms";
    tokens = row.metric("trial_tokens");
  } else if (speed.time_metric.empty()) {
    constexpr std::string_view kPrefill = "prefill_";
    for (const Metric& metric : row.metrics) {
      if (!metric.name.starts_with(kPrefill) || !metric.name.ends_with("time_in_ms")) continue;
      const double length = std::strtod(metric.name.c_str() + kPrefill.size(), nullptr);
      if (length <= tokens.value_or(0)) continue;
      tokens = length;
      speed.time_metric = metric.name;
    }
  }
  if (speed.time_metric.empty() && !row.is_ours()) speed.time_metric = metric_like(row, "", "_ms");
  speed.time_in_ms = positive(row.metric(speed.time_metric));
  speed.rate = positive(row.metric(metric_like(row, "autoregressive_", "throughput_tokens_per_second")));
  if (!speed.rate && tokens && speed.time_in_ms) speed.rate = positive(1000 * *tokens / *speed.time_in_ms);
  return speed;
}

CyclesRule cycles_rule(const Row& row) {
  if (row.dimension("inference_microbenchmark_stages").find("generate") == std::string::npos)
    return {{"prefill", "insert"}, false, "cycles of a prefill and its insert"};
  if (row.config().value("goal", Json()) == "latency")
    return {{"generate"}, false, "cycles of a decode step"};
  return {{"generate"}, true, "cycles of a decode step for each token"};
}

double estimated_cycles(const Row& row, const CyclesRule& rule) {
  double cycles = 0;
  for (const std::string& stage : rule.stages)
    cycles += positive(row.metric("estimated_" + stage + "_cycles")).value_or(0);
  return cycles;
}

Basis basis_of(std::span<const Row> rows) {
  if (std::ranges::any_of(rows, [](const Row& row) { return row.metric("anchor_speedup") >= 0; }))
    return Basis::speedup;
  for (const Basis basis : {Basis::rate, Basis::cycles, Basis::bytes}) {
    if (std::ranges::any_of(rows,
                            [&](const Row& row) { return score_of(row, speed_of(row), basis).has_value(); }))
      return basis;
  }
  return Basis::time;
}

std::vector<Standing> score_rows(std::span<const Row> rows, Basis basis) {
  std::vector<Standing> standings;
  for (const Row& row : rows) {
    const Status status = row.status();
    const Speed speed = speed_of(row);
    standings.push_back({.point = standings.size(),
                         .status = status == Status::estimate ? Status::ok : status,
                         .is_trial = row.is_trial,
                         .speed = speed,
                         .score = score_of(row, speed, basis),
                         .estimated_bytes = row.metric(kEstimatedBytes).value_or(0)});
  }
  return standings;
}

std::vector<Standing> rank_standings(std::vector<Standing> standings, std::optional<size_t> chosen) {
  const auto score = [](const Standing& standing) { return standing.score.value_or(Interval{}); };
  std::ranges::stable_sort(standings, std::greater{}, [&](const Standing& standing) {
    return std::tuple(standing.point == chosen, !standing.is_trial, standing.can_win(), score(standing).value,
                      -standing.estimated_bytes);
  });
  int rank = 0;
  for (Standing& standing : standings) {
    if (!standing.can_win()) continue;
    standing.rank = ++rank;
    // Two 95% intervals fail to overlap far less often than 1 in 20, which allows for the winner being the
    // luckiest of many.
    standing.best = !standing.is_trial && standings.front().can_win() &&
                    score(standing).high >= score(standings.front()).low;
  }
  return standings;
}

void require_sound_points(std::span<const Row> rows) {
  const std::vector<Standing> standings = rank_rows(rows);
  const auto is_faulty = [](const Standing& standing) {
    return standing.status == Status::wrong || standing.status == Status::failed;
  };
  if (const auto faulty = std::ranges::find_if(standings, is_faulty); faulty != standings.end()) {
    throw RunError("{} of {} points failed or gave a wrong output; the first: {}",
                   std::ranges::count_if(standings, is_faulty), standings.size(),
                   rows[faulty->point].reason());
  }
  if (!standings.front().can_win())
    throw RunError("no point can win; the first: {}", rows[standings.front().point].reason());
}

}  // namespace stridewise
