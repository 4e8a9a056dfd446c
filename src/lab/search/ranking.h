// Which rows are best. Sweeps, shortlists, jobs and the report all rank with this.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lab/measure/statistics.h"
#include "lab/rows/row.h"

namespace stridewise {

inline constexpr const char* kEstimatedBytes = "estimated_bytes_per_device";

/// What a score is. A higher score is always better.
enum class Basis {
  speedup,  ///< over an anchor, timed in turns
  rate,     ///< tokens a second
  time,     ///< one over the milliseconds, where no row counts its tokens
  cycles,   ///< one over the compiler's estimate: see `cycles_rule`
  bytes,    ///< one over its estimate of memory
};

/// How fast the call was that points are compared by: a step, else the longest prefill, else any call.
struct Speed {
  std::optional<double> rate;  ///< tokens a second
  std::optional<double> time_in_ms;
  std::string time_metric;
};

/// The row's metrics must have today's names.
Speed speed_of(const Row& row);

/// Which of a compiler's estimates count.
struct CyclesRule {
  std::vector<std::string> stages;
  bool per_token = false;
  std::string name;  ///< "cycles of a decode step for each token"
};

/// A step's, for each token unless `goal=latency`. Without the stage `generate`, those of prefill and insert.
CyclesRule cycles_rule(const Row& row);
/// 0 if the compiler gave none.
double estimated_cycles(const Row& row, const CyclesRule& rule);

struct Standing {
  size_t point = 0;            ///< the index of its row
  Status status = Status::ok;  ///< `ok` for an estimate too
  bool is_trial = false;
  Speed speed;
  std::optional<Interval> score;  ///< without an interval, all three are equal
  double estimated_bytes = 0;     ///< settles equal scores
  int rank = 0;                   ///< from 1; 0 if it cannot win
  bool best = false;              ///< the winner, or tied with it: their intervals overlap

  bool can_win() const { return status == Status::ok && score; }
};

/// The most telling one that any of the rows has.
Basis basis_of(std::span<const Row> rows);

/// In the rows' order, and not ranked yet.
std::vector<Standing> score_rows(std::span<const Row> rows, Basis basis);

/// Those that can win by falling score, then the others; trials follow the measured points. `chosen` is a
/// point that comes first whatever its score.
std::vector<Standing> rank_standings(std::vector<Standing> standings, std::optional<size_t> chosen = {});

inline std::vector<Standing> rank_rows(std::span<const Row> rows, Basis basis = Basis::speedup) {
  return rank_standings(score_rows(rows, basis));
}

/// Throws RunError if a point of a sweep was wrong or failed, or none can win. Not fitting in memory is no
/// fault.
void require_sound_points(std::span<const Row> rows);

}  // namespace stridewise
