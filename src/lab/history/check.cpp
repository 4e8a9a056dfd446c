#include "lab/history/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "lab/history/significance.h"
#include "lab/history/steps.h"
#include "lab/history/timings.h"

namespace stridewise {
namespace {

// One timing of one point, with a value for each run, in order of time.
struct CostSeries {
  int64_t id = 0;
  const Timing* timing = nullptr;
  std::vector<int64_t> runs;
  std::vector<const StoredPoint*> points;  // one of each run
  std::vector<double> costs;
  int repeats = 0;  // in the last run

  void add(const StoredPoint& point, double cost) {
    if (runs.empty() || runs.back() != point.run) {
      runs.push_back(point.run);
      points.push_back(&point);
      costs.push_back(0);
      repeats = 0;
    }
    costs.back() += (cost - costs.back()) / ++repeats;
  }
};

struct FoundStep {
  SteppedSeries series;
  StepState state{};
  int64_t run = 0;
  int64_t run_before = 0;
  std::span<const int64_t> nearby_runs;  // where noise may have hidden its true place
  double t = 0;
};

std::map<uint32_t, Timing> stored_timings(const Database& database) {
  std::map<uint32_t, Timing> timings;
  for (const auto& [id, key] : timing_keys(database)) {
    if (const std::optional<Timing> timing = timing_of(key)) timings[id] = *timing;
  }
  return timings;
}

// Counts those that are too short, and leaves them out.
std::vector<CostSeries> cost_series(const std::vector<StoredPoint>& points,
                                    const std::map<int64_t, int64_t>& successors,
                                    const std::map<uint32_t, Timing>& timings, int64_t& too_short) {
  std::map<int64_t, std::vector<const StoredPoint*>> by_series;
  for (const StoredPoint& point : points) {
    if (point.status == Status::ok) by_series[successors.at(point.series)].push_back(&point);
  }
  std::vector<CostSeries> all;
  for (const auto& [id, members] : by_series) {
    std::map<uint32_t, CostSeries> by_metric;
    for (const StoredPoint* point : members) {
      for (const auto [metric, value] : point->timings) {
        const auto timing = timings.find(metric);
        if (timing == timings.end() || !std::isnormal(value) || value < 0) continue;
        CostSeries& series = by_metric.try_emplace(metric, CostSeries{id, &timing->second}).first->second;
        series.add(*point, log_cost(timing->second.kind, value));
      }
    }
    for (auto& [metric, series] : by_metric) {
      if (series.runs.size() < kFewestRunsInSeries) ++too_short;
      if (series.runs.size() >= kFewestRunsInSeries) all.push_back(std::move(series));
    }
  }
  return all;
}

bool is_level(const LevelStep& step) { return step.end - step.at >= kFewestRunsAtLevel; }

bool is_slower(double before, double after, double threshold) {
  return std::expm1(after - before) > threshold;
}

StepState state_of(const LevelStep& step, std::span<const LevelStep> steps, double threshold) {
  const bool recovered = std::ranges::any_of(steps, [&](const LevelStep& later) {
    return later.at > step.at && is_level(later) && !is_slower(step.before, later.after, threshold);
  });
  return recovered ? StepState::recovered : is_level(step) ? StepState::standing : StepState::unconfirmed;
}

// The latest level against the best before it, where steps that pass the threshold singly do not explain
// that. It is placed at the first run from which the series stayed over the threshold.
std::optional<LevelStep> gradual_slowdown(std::span<const double> costs, std::vector<LevelStep> steps,
                                          double false_alarm_rate, double threshold) {
  if (!steps.empty() && !is_level(steps.back())) steps.pop_back();
  if (!steps.empty()) {
    const auto best = std::ranges::min_element(steps, {}, &LevelStep::before);
    LevelStep whole = steps.back();
    whole.before = best->before;
    double explained = 0;
    for (auto step = steps.rbegin(); step.base() != best && is_slower(whole.before, step->after, threshold);
         ++step) {
      whole.at = step->at;
      if (is_slower(step->before, step->after, threshold)) explained += step->after - step->before;
    }
    if (is_slower(whole.before + explained, whole.after, threshold)) return whole;
  }
  const size_t first = steps.empty() ? 0 : steps.back().at;
  std::optional<LevelStep> drift = find_drift(costs.subspan(first), false_alarm_rate);
  if (!drift || !is_slower(drift->before, drift->after, threshold)) return std::nullopt;
  const double share = std::log1p(threshold) / (drift->after - drift->before);
  drift->at = first + std::max<size_t>(std::ceil(share * static_cast<double>(drift->end - 1)), 1);
  return drift;
}

std::vector<std::string> changes_in_what_ran(const Database& database, const StoredPoint& before,
                                             const StoredPoint& after) {
  std::vector<Row> rows;
  visit_rows(database, {before, after},
             [&](const StoredPoint& /*point*/, Row row) { rows.push_back(std::move(row)); });
  std::vector<std::string> changes;
  for (const char* key : kWhatRanKeys) {
    if (rows[0].has_dimension(key) && rows[1].has_dimension(key) &&
        rows[0].dimension(key) != rows[1].dimension(key))
      changes.push_back(fmt::format("{}: {} -> {}", key, rows[0].dimension(key), rows[1].dimension(key)));
  }
  return changes;
}

void add_slow_steps(const Database& database, const CostSeries& series, double false_alarm_rate,
                    double threshold, std::vector<FoundStep>& found) {
  const auto figure = [&](double cost) {
    return std::exp(series.timing->kind == TimingKind::time ? cost : -cost);
  };
  const auto add = [&](const LevelStep& step, StepState state, bool is_gradual) {
    constexpr size_t kDoubt = 2;  // runs to each side
    const size_t nearby_end = std::min(step.at + kDoubt + 1, series.runs.size());
    const size_t nearby_start = std::max(step.at, kDoubt + 1) - kDoubt;
    found.push_back(
        {.series = {series.id, series.timing->key, figure(step.before), figure(step.after),
                    std::expm1(step.after - step.before), is_gradual,
                    changes_in_what_ran(
                        database, *series.points[nearby_start - 1],
                        *series.points[std::min(nearby_end, std::max(step.end, step.at + 1)) - 1])},
         .state = state,
         .run = series.runs[step.at],
         .run_before = series.runs[step.at - 1],
         .nearby_runs = std::span(series.runs).first(nearby_end).subspan(nearby_start),
         .t = step.t});
  };
  const std::vector<LevelStep> steps = find_level_steps(series.costs, false_alarm_rate);
  for (const LevelStep& step : steps) {
    if (is_slower(step.before, step.after, threshold)) add(step, state_of(step, steps, threshold), false);
  }
  if (const auto gradual = gradual_slowdown(series.costs, steps, false_alarm_rate, threshold))
    add(*gradual, StepState::standing, true);
}

// One cause slows many series, and noise places a few of them a run early or late. So each step goes to the
// run nearby that has the most evidence.
std::vector<SlowRun> gather_by_run(const Database& database, const std::vector<FoundStep>& steps) {
  struct Evidence {
    double weight = 0;
    int64_t run_before = 0;
  };
  std::map<int64_t, Evidence> evidence;
  for (const FoundStep& step : steps)
    evidence[step.run] = {evidence[step.run].weight + step.t * step.t, step.run_before};
  std::map<std::pair<StepState, int64_t>, std::vector<SteppedSeries>> gathered;
  for (const FoundStep& step : steps) {
    const int64_t run =
        std::ranges::max(step.nearby_runs, {}, [&](int64_t nearby) { return evidence[nearby].weight; });
    gathered[{step.state, run}].push_back(step.series);
  }
  std::vector<SlowRun> slow_runs;
  for (auto& [place, series] : gathered) {
    const auto [state, run] = place;
    std::ranges::stable_sort(series, std::greater(), &SteppedSeries::slowdown);
    slow_runs.push_back({state, stored_run(database, run).info,
                         stored_run(database, evidence[run].run_before).info, std::move(series)});
  }
  return slow_runs;
}

}  // namespace

int64_t HistoryCheck::alerts() const {
  return std::ranges::count(slow_runs, StepState::standing, &SlowRun::state);
}

HistoryCheck check_history(const Database& database, const PointFilter& filter, double threshold) {
  HistoryCheck check;
  const std::map<uint32_t, Timing> timings = stored_timings(database);
  const std::vector<StoredPoint> points = list_points(database, filter);
  const std::vector<CostSeries> all =
      cost_series(points, series_successors(database), timings, check.too_short);
  check.checked = std::ssize(all);
  std::vector<FoundStep> steps;
  for (const CostSeries& series : all)
    add_slow_steps(database, series, kFalseAlarmRate / static_cast<double>(all.size()), threshold, steps);
  check.slow_runs = gather_by_run(database, steps);
  return check;
}

}  // namespace stridewise
