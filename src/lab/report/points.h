// A run's rows as points that can be compared, whoever wrote them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/axis_order.h"
#include "config/config.h"
#include "lab/measure/statistics.h"
#include "lab/report/report.h"

namespace stridewise::report {

inline constexpr const char* kPrefillOrder = "prefill_cache_axis_order";
inline constexpr const char* kArOrder = "ar_cache_axis_order";
inline constexpr const char* kEstimatedBytes = "estimated_bytes_per_device";

/// What a point's score is. A higher score is always better.
enum class Basis {
  speedup,  ///< over an anchor, timed in turns
  rate,     ///< tokens a second
  time,     ///< one over the milliseconds, where no row counts its tokens
  cycles,   ///< one over the compiler's estimate for each token of a step, or for a prefill
  bytes,    ///< one over its estimate of memory
};

struct Point {
  const Json* row = nullptr;
  std::string status;  ///< `ok` for an estimate too
  bool is_trial = false;
  std::optional<Interval> score;  ///< without an interval, all three are equal
  std::optional<double> rate;     ///< tokens a second
  std::optional<double> time_in_ms;
  std::string time_metric;

  std::string dimension(const std::string& key) const { return dimension_of(*row, key); }
  /// Nothing unless it is a finite number, and not negative.
  std::optional<double> metric(const std::string& key) const;
  std::optional<AxisOrder> order(const std::string& key) const;
  /// Whether its estimate is ranked for each token of a step, and not for a whole call.
  bool counts_tokens() const;
  bool can_win() const { return status == "ok" && score; }
};

struct Points {
  Basis basis = Basis::rate;
  /// Those that can win by falling score, then the others. Trials follow the measured points.
  std::vector<Point> ranked;
  std::vector<std::string> varied_keys;
  std::vector<std::string> varied_labels;  ///< in other programs' rows: dimensions that are no keys
  Json tuning = Json::object();            ///< the tuner's conclusion; empty for any other run

  bool is_estimate() const { return basis == Basis::cycles || basis == Basis::bytes; }
  /// The recommended point, which comes first; null if none can win.
  const Point* best() const { return ranked.front().can_win() ? &ranked.front() : nullptr; }
  bool is_tied_with_best(const Point& point) const;
  Overrides settings_of(const Point& point) const;
  /// `key=value key=value`, ready for a shell. For `tune`, only what differs from the start.
  std::string arguments_of(const Point& point) const;
  /// `1.27×`, `255`, or milliseconds, cycles or bytes.
  std::string score_text(double score) const;
  /// Its two ends, the smaller figure first; empty if they are equal.
  std::string interval_text(const Interval& score, std::string_view between) const;
  std::string score_title() const;
};

/// The result refers to both arguments. `tuning` is the content of `kTuningFile`, or an empty object.
Points points_of(const std::vector<Json>& rows, const Json& tuning);

}  // namespace stridewise::report
