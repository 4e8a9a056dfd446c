// Measuring servers against an anchor, which is measured again between them so that the machine's drift
// cancels.
#pragma once

#include "lab/load/answers.h"
#include "lab/load/load_row.h"
#include "lab/load/server_host.h"

namespace stridewise::load {

/// One time that a server was started, checked and loaded.
struct Visit {
  std::optional<LoadResult> result;  ///< nothing if it never got that far
  std::optional<Fault> fault;
  std::optional<Agreement> agreement;  ///< with the anchor's answers
  Samples speeds;                      ///< by round
  Samples good_speeds;                 ///< each times the share of its requests that met the targets
  double seconds = 0;                  ///< all that it took

  /// Whether it could not be measured. A wrong or late server could.
  bool has_failed() const { return fault && fault->status == Status::failed; }
};

/// The ratio of the two sides' means, with Student's interval from the spread of their rounds. A side has one
/// list for each visit, and the differences between visits count too. What a round has in common in all
/// visits, such as its prompts, is no noise. No mean may be 0.
Interval ratio_of_visits(const std::vector<Samples>& own, const std::vector<Samples>& others);

struct Entry {
  Visit visit;
  std::optional<Interval> speedup;  ///< its good speed over the anchor's whole speed
};

class Contest {
 public:
  /// `config` has the axes. All work ends with OutOfTime at the deadline.
  explicit Contest(Config config, double deadline = kNoDeadline)
      : given_(std::move(config)), deadline_(deadline) {}

  /// Visits it once. If that fails, the contest still has no anchor.
  Visit set_anchor(const Config& config, int rounds);

  /// The load is sent in one piece, and its requests are then divided into so many rounds. The config's run
  /// folder gets the server's log.
  Visit visit(const Config& config, int rounds);

  /// Visits the config and then the anchor. Without an anchor there is no speedup.
  Entry enter(const Config& config, int rounds);

  Row row_of(const Config& config, const SweepPoint& point, const Entry& entry,
             const Overrides& anchor) const;

  Datasets& datasets() { return datasets_; }

  /// The anchor's latest visit.
  const Visit& anchor_visit() const { return anchor_visit_; }

 private:
  void measure(const Config& config, int rounds, Visit& visit);
  void judge(const Config& config, Visit& visit) const;

  Config given_;
  double deadline_;
  Datasets datasets_;
  ServerHost host_;
  std::optional<Config> anchor_;
  Visit anchor_visit_;
  std::optional<Answers> reference_;
  bool by_latency_ = false;  ///< speed is one over a request's mean time, not tokens a second
  int filler_words_ = 0;
};

/// Throws InputError for an axis that cannot change what the server does, or a point that cannot be run.
void check_server_points(const Config& config, std::span<const Overrides> points);

}  // namespace stridewise::load
