// Timing candidates in turns with an anchor, round after round, with fewer candidates each time.
#pragma once

#include <optional>
#include <vector>

#include "lab/search/tuning/aim.h"

namespace stridewise {

struct Entrant {
  Overrides settings;  ///< all that it changes in the starting config
  BenchSetup setup;
  std::optional<Fault> fault;  ///< one with a fault is timed no more

  std::vector<double> gains;  ///< the logarithm of its speed over the anchor's, for each pair of turns
  Samples steps;
  int visits = 0;              ///< each on a fresh allocation
  double opening_seconds = 0;  ///< what the latest visit cost before its first sample

  double gain = 0;   ///< the middle of `gains`
  double error = 0;  ///< its standard error

  double step_seconds() const { return median_interval(steps).value; }
  bool is_ranked() const { return !fault && !gains.empty(); }
};

/// Times on the machine's clock.
struct Deadlines {
  double first_round = 0;  ///< one entrant is timed even if that takes longer
  double later_rounds = 0;
  double latest = 0;
};

/// Holds the engines. Its figures are rough: they serve to choose, and `Lab` measures the choice.
class Track {
 public:
  /// `first_measurement` is what `Lab` took for the starting point. It stands in for costs not yet measured.
  Track(const Machine& machine, const Aim& aim, double first_measurement);

  BenchSetup prepare(const Config& config) { return pool_.prepare(config); }

  /// Times the entrants, the first time in the order given, and sorts them, best first.
  void race(const BenchSetup& anchor, std::vector<Entrant>& entrants, Deadlines deadlines);

  /// Gives the entrant a fault unless its output is that of the default layout.
  void check(Entrant& entrant);
  double check_seconds() const { return check_seconds_; }

 private:
  double now() const { return pool_.machine().clock(); }
  double visit_seconds(const Entrant& entrant, int pairs) const;
  void visit(Entrant& entrant, int pairs, double hopeless_below, double deadline);
  double merit(const Entrant& entrant, double errors) const;
  void rank(std::vector<Entrant>& entrants) const;
  void first_round(std::vector<Entrant>& entrants, Deadlines deadlines);
  bool later_round(std::vector<Entrant>& entrants, size_t most, int pairs, double deadline);

  EnginePool pool_;
  OutputChecker checker_{pool_};
  const Aim& aim_;

  double check_seconds_;
  double anchor_step_ = 0;
  double anchor_opening_ = 0;
  Samples first_openings_;  ///< on a back end that compiles, a first visit costs far more than a later one
};

}  // namespace stridewise
