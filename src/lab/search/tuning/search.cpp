#include "lab/search/tuning/search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"
#include "base/progress.h"
#include "config/keys.h"

namespace stridewise {
namespace {

constexpr size_t kOrdersPaired = 3;
constexpr double kPairsWeight = 22;      // few entrants, but a close race
constexpr double kRematchGap = 1.25;     // what was further behind than this is not raced again
constexpr double kSmallestGain = 0.005;  // worth a change

// Batch, precision and whatever the user listed can matter more than any layout, so each option gets a visit
// even if that takes this much of the time left.
constexpr double kEarlyFirstRoundShare = 0.4;

// A race's claim on the time, in first visits.
double weight_of(const Choice& choice) { return 2 + static_cast<double>(choice.options.size()); }

double weight_of(const std::vector<Choice>& choices) {
  double weight = 0;
  for (const Choice& choice : choices) weight += weight_of(choice);
  return weight;
}

// Equal for setups whose caches lie in memory alike.
std::vector<std::vector<int>> cache_bytes_of(const BenchSetup& setup) {
  std::vector<std::vector<int>> all;
  for (const CacheOrders& orders : {setup.settings.prefill_orders(), setup.settings.ar_orders()}) {
    for (const AxisOrder& order : {orders.keys, orders.values})
      all.push_back(axes_that_matter(order, setup.settings.slots, setup.architecture().kv_heads()));
  }
  return all;
}

bool changes_nothing(const BenchSetup& tried, const BenchSetup& held, const Overrides& option) {
  return tried.session == held.session && std::ranges::all_of(option, [&](const auto& setting) {
           const std::string& key = setting.first;
           if (key == "threads") return tried.settings.threads == held.settings.threads;
           if (is_cache_order_key(key)) return cache_bytes_of(tried) == cache_bytes_of(held);
           return tried.config.text(key) == held.config.text(key);
         });
}

class Search {
 public:
  Search(const SearchPlan& plan, const Aim& aim, const Machine& machine)
      : plan_(plan),
        aim_(aim),
        clock_(machine.clock),
        track_(machine, aim, plan.first_measurement),
        began_(clock_()),
        progress_("tune", std::max(plan.deadline(plan.start_step) - began_, 1.0)),
        held_{.speedup = Interval{1, 1, 1}, .step_seconds = plan.start_step},
        held_can_win_(plan.start_can_win),
        weight_left_(weight_of(plan.before_caches) * 1.5 + weight_of(plan.caches) +
                     weight_of(plan.after_caches) + (plan.caches.size() == 2 ? kPairsWeight : 0)) {}

  SearchResult run() {
    std::vector<Choice> rematches;
    rematches.reserve(plan_.before_caches.size());
    for (const Choice& choice : plan_.before_caches) rematches.push_back(close_options(choice));
    const Overrides before_caches = held_.settings;
    race_caches();
    for (const Choice& choice : plan_.after_caches) race(choice, weight_of(choice));
    // A better layout can change which batch, precision or thread count is best.
    weight_left_ = weight_of(rematches);
    if (held_.settings != before_caches) {
      for (const Choice& choice : rematches) race(choice, weight_of(choice));
    }
    if (!held_.settings.empty()) result_.winner = held_;
    return std::move(result_);
  }

 private:
  struct Placing {
    Overrides option;
    double gain = 0;
  };

  // Races the choice, and returns what is left of it without the clear losers.
  Choice close_options(const Choice& choice) {
    Choice close{.name = choice.name};
    const std::vector<Placing> placings = race(choice, weight_of(choice), kEarlyFirstRoundShare);
    for (const Placing& placing : placings) {
      if (placing.gain + std::log(kRematchGap) > placings.front().gain)
        close.options.push_back(placing.option);
    }
    return close;
  }

  // A step costs nearly the sum of a part for each cache, so 24 + 24 probes stand for the 576 pairs.
  void race_caches() {
    Choice pairs{.options = {{}}};
    std::vector<Placing> placings;
    for (Choice cache : plan_.caches) {
      // What suited one cache is tried first for the other.
      std::ranges::stable_sort(cache.options, {}, [&](const Overrides& option) {
        return std::ranges::find(placings, option.front().second,
                                 [](const Placing& placing) { return placing.option.front().second; });
      });
      placings = race(cache, weight_of(cache));
      Choice best_few{.name = cache.name};
      for (const Placing& placing : placings) {
        if (best_few.options.size() < kOrdersPaired) best_few.options.push_back(placing.option);
      }
      pairs = crossed(pairs, best_few);
    }
    if (plan_.caches.size() == 2) race(pairs, kPairsWeight);
  }

  // The held settings enter too, and last: the anchor's own allocation may be a lucky or an unlucky one.
  std::vector<Entrant> entrants_of(const Choice& choice, const BenchSetup& held) {
    std::vector<Entrant> entrants;
    for (const Overrides& option : choice.options) {
      Entrant entrant{.settings = merged(held_.settings, option)};
      entrant.fault =
          fault_of_running([&] { entrant.setup = track_.prepare(plan_.start.with(entrant.settings)); });
      if (!entrant.fault && changes_nothing(entrant.setup, held, option)) continue;
      if (!entrant.fault) entrant.fault = aim_.fault_of_quality(entrant.setup.config);
      if (!entrant.fault) entrant.fault = aim_.fault_of_memory(entrant.setup);
      entrants.push_back(std::move(entrant));
    }
    if (!entrants.empty() && held_can_win_) entrants.push_back({.settings = held_.settings, .setup = held});
    return entrants;
  }

  // Returns the options that were timed without a fault, best first.
  std::vector<Placing> race(const Choice& choice, double weight, double first_round_share = 0) {
    const double latest = plan_.deadline(held_.step_seconds) - track_.check_seconds();
    const double share = weight / std::max(weight_left_, weight);
    weight_left_ -= weight;
    const BenchSetup held = track_.prepare(plan_.start.with(held_.settings));
    std::vector<Entrant> entrants = entrants_of(choice, held);
    if (entrants.empty()) return {};

    progress_.update(clock_() - began_, choice.name);
    const double now = clock_();
    if (now + track_.check_seconds() < latest) {
      const auto fault = fault_of_running([&] {
        track_.race(held, entrants,
                    {std::lerp(now, latest, std::max(share, first_round_share)),
                     std::lerp(now, latest, share), latest});
      });
      if (fault) warn("{} could not be searched: {}", choice.name, fault->reason);
    }
    discount_anchors_luck(entrants);
    const Entrant* winner = checked_winner(entrants);
    std::vector<Placing> placings = placings_of(choice, entrants);
    for (const Entrant& entrant : entrants) record(choice, entrant);
    if (winner != nullptr) {
      held_ = trial_of(choice, *winner);
      held_can_win_ = true;
    }
    return placings;
  }

  // Gains over the anchor become gains over the held settings' own entry, which was timed as the others were.
  void discount_anchors_luck(std::vector<Entrant>& entrants) const {
    const auto held = std::ranges::find(entrants, held_.settings, &Entrant::settings);
    const double luck = held != entrants.end() ? held->gain : 0;
    for (Entrant& entrant : entrants) entrant.gain -= luck;
  }

  // The best entrant whose output is right, or null if that is no better than the held settings.
  const Entrant* checked_winner(std::vector<Entrant>& entrants) {
    const auto held = std::ranges::find(entrants, held_.settings, &Entrant::settings);
    const bool was_timed = held != entrants.end() && held->is_ranked();
    const bool must_go =
        !held_can_win_ || aim_.fault_of_step(was_timed ? held->step_seconds() : held_.step_seconds);
    for (Entrant& entrant : entrants) {
      if (!entrant.is_ranked()) continue;
      if (entrant.settings == held_.settings) break;
      const bool is_better = entrant.gain > std::max(kSmallestGain, entrant.error / 2);
      if (!must_go && (!is_better || aim_.fault_of_step(entrant.step_seconds()))) break;
      if (clock_() + track_.check_seconds() / 2 > plan_.deadline(held_.step_seconds)) break;
      track_.check(entrant);
      if (!entrant.fault) return &entrant;
    }
    return nullptr;
  }

  std::vector<Placing> placings_of(const Choice& choice, const std::vector<Entrant>& entrants) const {
    std::vector<Placing> placings;
    for (const Entrant& entrant : entrants) {
      if (!entrant.is_ranked()) continue;
      const auto option = std::ranges::find_if(choice.options, [&](const Overrides& one) {
        return merged(held_.settings, one) == entrant.settings;
      });
      if (option != choice.options.end()) {
        placings.push_back({*option, entrant.gain});
      } else {  // the held settings, which leave these keys as the start has them
        const Config config =
            entrant.setup.config.with({{"threads", std::to_string(entrant.setup.settings.threads)}});
        placings.push_back({including_start(choice, config).options.front(), entrant.gain});
      }
    }
    return placings;
  }

  Trial trial_of(const Choice& choice, const Entrant& entrant) const {
    Trial trial{.race = choice.name, .settings = entrant.settings, .fault = entrant.fault};
    if (entrant.gains.empty()) return trial;
    const double speedup = held_.speedup.value().value * std::exp(entrant.gain);
    const double width = std::exp(2 * entrant.error);
    trial.speedup = {speedup, speedup / width, speedup * width};
    trial.step_seconds = entrant.step_seconds();
    trial.tokens = entrant.setup.ranked_tokens();
    if (!trial.fault) trial.fault = aim_.fault_of_step(trial.step_seconds);
    return trial;
  }

  void record(const Choice& choice, const Entrant& entrant) {
    if (entrant.fault || !entrant.gains.empty()) {
      result_.trials.push_back(trial_of(choice, entrant));
    } else if (entrant.settings != held_.settings) {
      ++result_.untried;
    }
  }

  const SearchPlan& plan_;
  const Aim& aim_;
  Clock clock_;
  Track track_;
  double began_;
  Progress progress_;
  Trial held_;  ///< the best so far
  bool held_can_win_;
  double weight_left_;
  SearchResult result_;
};

}  // namespace

SearchResult search_settings(const SearchPlan& plan, const Aim& aim, const Machine& machine) {
  return Search(plan, aim, machine).run();
}

}  // namespace stridewise
