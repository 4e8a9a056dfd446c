#include "lab/search/tuning/race.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace stridewise {
namespace {

constexpr int kFirstPairs = 3;  // the fewest whose median survives one disturbed call
constexpr int kLaterRounds = 6;
constexpr double kHopelessGap = 0.22;  // 25% behind the leader, twice, ends a visit
constexpr double kClearErrors = 1.5;  // an entrant goes on while its error bar, this wide, meets the leader's
constexpr double kAllocationLuck = 0.01;
constexpr double kLowestMerit = -std::numeric_limits<double>::infinity();

// A call this short finds the processor's caches cold after the other's turn, so a turn is the median of
// three.
constexpr double kShortCallSeconds = 0.01;

// The mean of the middle half: as deaf to outliers as a median, and steadier.
double middle_of(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t dropped = (values.size() + 1) / 4;
  return mean_of(std::span(values).subspan(dropped, values.size() - 2 * dropped));
}

// The deviation of one pair's gain, pooled over all entrants, since each has too few pairs to tell.
double pair_noise(const std::vector<Entrant>& entrants) {
  constexpr double kMedianDifference = 0.954;  // between two draws from a standard normal distribution
  std::vector<double> differences;
  for (const Entrant& entrant : entrants) {
    for (size_t i = 1; i < entrant.gains.size(); ++i) {
      differences.push_back(std::abs(entrant.gains[i] - entrant.gains[i - 1]));
    }
  }
  return median_interval(differences).value / kMedianDifference;
}

double median_of_calls(Workload& workload, int calls) {
  Samples samples(calls);
  std::ranges::generate(samples, [&] { return workload.ranked_call(); });
  return median_interval(samples).value;
}

}  // namespace

Track::Track(const Machine& machine, const Aim& aim, double first_measurement)
    : pool_(machine), aim_(aim), check_seconds_(first_measurement / 2) {}

void Track::race(const BenchSetup& anchor, std::vector<Entrant>& entrants, Deadlines deadlines) {
  const double began = now();
  pool_.set_anchor(anchor);
  anchor_step_ = pool_.anchor().ranked_call();
  anchor_opening_ = now() - began;

  first_round(entrants, deadlines);
  rank(entrants);
  size_t most = entrants.size();
  for (int round = 0; round < kLaterRounds; ++round) {
    most = std::max<size_t>((most + 1) / 2, 3);
    if (!later_round(entrants, most, 4 + 2 * round, deadlines.later_rounds)) break;
    rank(entrants);
  }
}

void Track::first_round(std::vector<Entrant>& entrants, Deadlines deadlines) {
  double leader = 0;
  bool any_timed = false;
  for (Entrant& entrant : entrants) {
    if (!entrant.fault) entrant.fault = fault_of_running([&] { pool_.require_fit(entrant.setup); });
    if (entrant.fault) continue;
    const double deadline = any_timed ? deadlines.first_round : deadlines.latest;
    if (now() + visit_seconds(entrant, kFirstPairs) > deadline) continue;
    visit(entrant, kFirstPairs, leader - kHopelessGap, deadlines.latest);
    if (!entrant.is_ranked()) continue;
    any_timed = true;
    first_openings_.push_back(entrant.opening_seconds);
    if (!aim_.fault_of_step(entrant.step_seconds()))
      leader = std::max(leader, std::ranges::min(entrant.gains));
  }
}

// Returns whether the round took place. It may use two thirds of the time left, so that another can follow.
bool Track::later_round(std::vector<Entrant>& entrants, size_t most, int pairs, double deadline) {
  const double bar = merit(entrants.front(), -kClearErrors);
  const double left = deadline - now();
  std::vector<Entrant*> field;
  double cost = 0;
  for (Entrant& entrant : entrants) {
    if (!entrant.is_ranked() || merit(entrant, kClearErrors) < bar) continue;
    cost += visit_seconds(entrant, pairs);
    if (field.size() == most || cost > (field.size() < 3 ? left : left * 2 / 3)) break;
    field.push_back(&entrant);
  }
  if (field.size() < 2) return false;
  for (Entrant* entrant : field) {
    if (now() + visit_seconds(*entrant, 1) <= deadline) visit(*entrant, pairs, kLowestMerit, deadline);
  }
  return true;
}

double Track::visit_seconds(const Entrant& entrant, int pairs) const {
  const BenchSetup& anchor = pool_.anchor_setup().value();
  const double larger =
      std::max(1.0, static_cast<double>(entrant.setup.ranked_tokens()) / anchor.ranked_tokens());
  double opening = entrant.opening_seconds;
  double step = entrant.step_seconds();
  if (entrant.visits == 0) {
    opening = larger * (first_openings_.empty() ? anchor_opening_ : mean_of(first_openings_));
    step = larger * anchor_step_;
  }
  if (!pool_.fits_beside_anchor(entrant.setup)) return opening + anchor_opening_ + 3 * (step + anchor_step_);
  return opening + pairs * (anchor_step_ < kShortCallSeconds ? 3 : 1) * (step + anchor_step_);
}

// Where the two do not fit together, each turn opens an engine, so a visit is one pair of longer turns.
void Track::visit(Entrant& entrant, int pairs, double hopeless_below, double deadline) {
  const bool in_blocks = !pool_.fits_beside_anchor(entrant.setup);
  const int calls = in_blocks || anchor_step_ < kShortCallSeconds ? 3 : 1;
  const double worth = aim_.worth_of_call(entrant.setup) / aim_.worth_of_call(pool_.anchor_setup().value());
  const double began = now();
  ++entrant.visits;
  entrant.fault = fault_of_running([&] {
    pool_.open(entrant.setup);
    for (int pair = 0; pair < (in_blocks ? 1 : pairs); ++pair) {
      const bool entrant_first = pair % 2 == 0;
      double anchor = entrant_first ? 0 : median_of_calls(pool_.anchor(), calls);
      const double own = median_of_calls(pool_.current(), calls);
      if (pair == 0) entrant.opening_seconds = std::max(now() - began - calls * own, 0.0);
      if (entrant_first) anchor = median_of_calls(pool_.anchor(), calls);
      entrant.steps.push_back(own);
      entrant.gains.push_back(std::log(worth * anchor / own));
      if (now() > deadline || (pair > 0 && std::ranges::max(entrant.gains) < hopeless_below)) break;
    }
  });
}

// The gain plus so many standard errors. Entrants over the step limit follow all others, nearest first.
double Track::merit(const Entrant& entrant, double errors) const {
  constexpr double kOverLimit = -100;
  if (!entrant.is_ranked()) return kLowestMerit;
  const double step = entrant.step_seconds();
  return (aim_.fault_of_step(step) ? kOverLimit - std::log(step) : entrant.gain) + errors * entrant.error;
}

// Half an error is taken off, so that a lucky entrant with few samples does not pass a well-measured one.
void Track::rank(std::vector<Entrant>& entrants) const {
  const double noise = pair_noise(entrants);
  for (Entrant& entrant : entrants) {
    if (entrant.gains.empty()) continue;
    entrant.gain = middle_of(entrant.gains);
    entrant.error = std::sqrt(noise * noise / static_cast<double>(entrant.gains.size()) +
                              kAllocationLuck * kAllocationLuck / entrant.visits);
  }
  std::ranges::stable_sort(entrants, std::greater{},
                           [&](const Entrant& entrant) { return merit(entrant, -0.5); });
}

void Track::check(Entrant& entrant) {
  const double began = now();
  OutputCheck check;
  entrant.fault =
      fault_of_running([&] { check = checker_.check(entrant.setup, checker_.probe(entrant.setup)); });
  if (!entrant.fault) entrant.fault = fault_of_output(check);
  check_seconds_ = now() - began;
}

}  // namespace stridewise
