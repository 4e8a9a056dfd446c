#include "lab/history/check.h"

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
  std::vector<double> costs;
  int repeats = 0;  // in the last run

  void add(int64_t run, double cost) {
    if (runs.empty() || runs.back() != run) {
      runs.push_back(run);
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
std::vector<CostSeries> cost_series(std::vector<StoredPoint> points,
                                    const std::map<uint32_t, Timing>& timings, int64_t& too_short) {
  std::erase_if(points, [](const StoredPoint& point) { return point.status != Status::ok; });
  std::map<int64_t, std::vector<const StoredPoint*>> by_series;
  for (const StoredPoint& point : points) by_series[point.series].push_back(&point);
  std::vector<CostSeries> all;
  for (const auto& [id, members] : by_series) {
    std::map<uint32_t, CostSeries> by_metric;
    for (const StoredPoint* point : members) {
      for (const auto [metric, value] : point->timings) {
        const auto timing = timings.find(metric);
        if (timing == timings.end() || !std::isnormal(value) || value < 0) continue;
        CostSeries& series = by_metric.try_emplace(metric, CostSeries{id, &timing->second}).first->second;
        series.add(point->run, log_cost(timing->second.kind, value));
      }
    }
    for (auto& [metric, series] : by_metric) {
      if (series.runs.size() < kFewestRunsInSeries) ++too_short;
      if (series.runs.size() >= kFewestRunsInSeries) all.push_back(std::move(series));
    }
  }
  return all;
}

void add_slow_steps(const CostSeries& series, double false_alarm_rate, double threshold,
                    std::vector<FoundStep>& found) {
  const std::vector<LevelStep> steps = find_level_steps(series.costs, false_alarm_rate);
  const auto is_level = [](const LevelStep& step) { return step.end - step.at >= kFewestRunsAtLevel; };
  const auto figure = [&](double cost) {
    return std::exp(series.timing->kind == TimingKind::time ? cost : -cost);
  };
  for (const LevelStep& step : steps) {
    const double slowdown = std::expm1(step.after - step.before);
    if (slowdown <= threshold) continue;
    const bool recovered = std::ranges::any_of(steps, [&](const LevelStep& later) {
      return later.at > step.at && is_level(later) && std::expm1(later.after - step.before) <= threshold;
    });
    constexpr size_t kDoubt = 2;  // runs to each side; a step has more than that before it
    const size_t nearby_end = std::min(step.at + kDoubt + 1, series.runs.size());
    found.push_back(
        {.series = {series.id, series.timing->key, figure(step.before), figure(step.after), slowdown},
         .state = recovered        ? StepState::recovered
                  : is_level(step) ? StepState::standing
                                   : StepState::unconfirmed,
         .run = series.runs[step.at],
         .run_before = series.runs[step.at - 1],
         .nearby_runs = std::span(series.runs).first(nearby_end).subspan(step.at - kDoubt),
         .t = step.t});
  }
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
  const std::vector<CostSeries> all = cost_series(list_points(database, filter), timings, check.too_short);
  check.checked = std::ssize(all);
  std::vector<FoundStep> steps;
  for (const CostSeries& series : all)
    add_slow_steps(series, kFalseAlarmRate / static_cast<double>(all.size()), threshold, steps);
  check.slow_runs = gather_by_run(database, steps);
  return check;
}

}  // namespace stridewise
