#include "lab/load/capacity.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/log.h"

namespace stridewise::load {
namespace {

constexpr int kMostConcurrency = 1024;
constexpr int kMostRates = 8;
constexpr double kCloseEnough = 1.07;
constexpr int kLongerToConfirm = 4;

// Wilson's 95% interval.
Interval share_interval(double share, double count) {
  constexpr double kZ = 1.96;
  const double centre = share + kZ * kZ / (2 * count);
  const double reach = kZ * std::sqrt(share * (1 - share) / count + kZ * kZ / (4 * count * count));
  return {share, (centre - reach) / (1 + kZ * kZ / count), (centre + reach) / (1 + kZ * kZ / count)};
}

// Either figure errs low: the whole load's by its tail, and the steady one by prompts that have no tokens
// yet.
double tokens_per_second(const Figures& figures) {
  return std::max(figures.steady_throughput, figures.output_tokens / figures.seconds);
}

double most_tokens_per_second(const std::vector<LoadTrial>& trials) {
  double most = 0;
  for (const auto& [pressure, figures] : trials) {
    if (pressure.request_rate == 0) most = std::max(most, tokens_per_second(figures));
  }
  return most;
}

// In requests a second. Answers may differ in length, so their mean is taken over all trials.
double ceiling_of(const std::vector<LoadTrial>& trials) {
  double tokens = 0;
  double requests = 0;
  for (const LoadTrial& trial : trials) {
    tokens += trial.figures.output_tokens;
    requests += trial.figures.completed;
  }
  return tokens > 0 ? most_tokens_per_second(trials) * requests / tokens : 0;
}

// A rate that failed, in a longer run, overrules those that passed at or above it.
void settle(Capacity& capacity) {
  double lowest_missed = std::numeric_limits<double>::infinity();
  for (const LoadTrial& trial : capacity.trials) {
    if (trial.pressure.request_rate > 0 && !trial.meets_targets())
      lowest_missed = std::min(lowest_missed, trial.pressure.request_rate);
  }
  Interval& found = capacity.rate = {0, 0, ceiling_of(capacity.trials)};
  for (size_t index = 0; index < capacity.trials.size(); ++index) {
    const auto& [pressure, figures] = capacity.trials[index];
    const double rate = pressure.request_rate;
    if (rate == 0) continue;
    // One burst makes several requests late, so a miss is weaker evidence than their number suggests.
    if (share_interval(figures.good_share(), figures.sent / 3.0).high < kGoodShare)
      found.high = std::min(found.high, rate);
    if (rate >= lowest_missed) continue;
    if (share_interval(figures.good_share(), figures.sent).low >= kGoodShare)
      found.low = std::max(found.low, rate);
    if (rate < found.value) continue;
    found.value = rate;
    capacity.best = index;
  }
  found.high = std::max(found.high, found.value);
}

}  // namespace

Capacity find_capacity(const Targets& targets, int least_requests,
                       const std::function<Figures(const Pressure&)>& measure) {
  Capacity capacity;
  std::vector<LoadTrial>& trials = capacity.trials;
  const auto run = [&](const Pressure& pressure) -> const LoadTrial& {
    return trials.emplace_back(LoadTrial{pressure, measure(pressure)});
  };
  try {
    // A short run of arrivals can outpace a server without showing it, so the rate has a ceiling: the most
    // that a crowd gets done, before it grows too slow.
    int crowd = 1;
    for (;; crowd *= 2) {
      const double before = most_tokens_per_second(trials);
      const Figures& figures = run({crowd, 0, std::max(2 * crowd, 6)}).figures;
      if (crowd == 1 && figures.good == 0) return capacity;
      if (tokens_per_second(figures) <= 1.1 * before || !targets.are_met(0, quantile(figures.tpot_ms, 0.5)) ||
          crowd == kMostConcurrency)
        break;
    }
    const int requests = std::max(least_requests, 4 * crowd);
    const double seldom_two_at_once = 100 / mean_of(trials.front().figures.e2el_ms);
    double met = 0;
    double missed = std::numeric_limits<double>::infinity();
    for (int tried = 0; tried < kMostRates; ++tried) {
      const double top = std::min(missed, ceiling_of(trials));
      if (top <= kCloseEnough * met || (met == 0 && top < seldom_two_at_once)) break;
      const double rate = (met + top) / 2;
      (run({0, rate, requests}).meets_targets() ? met : missed) = rate;
    }
    // Each run starts on an empty queue, which flatters a short one.
    for (int tried = 0; met > 0 && tried < 3 && !run({0, met, kLongerToConfirm * requests}).meets_targets();
         ++tried)
      met *= 0.85;
  } catch (const OutOfTime&) {
    warn("the budget ended the search early, so no longer run has confirmed its result");
  }
  settle(capacity);
  return capacity;
}

}  // namespace stridewise::load
