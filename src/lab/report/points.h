// A run's rows as points that can be compared, whoever wrote them.
#pragma once

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "lab/report/report.h"
#include "lab/search/ranking.h"

namespace stridewise::report {

struct Point : Standing {
  const Row* row = nullptr;

  const std::string& dimension(const std::string& key) const { return row->dimension(key); }
  /// Nothing if it is negative.
  std::optional<double> metric(const std::string& key) const;
};

struct Points {
  std::unique_ptr<const std::vector<Row>> rows;  ///< the run's, then the tuner's trials
  Basis basis = Basis::rate;
  std::vector<Point> ranked;
  std::vector<std::string> varied_keys;
  std::vector<std::string> varied_labels;  ///< in other programs' rows: dimensions that are no keys
  Json tuning = Json::object();            ///< the tuner's conclusion; empty for any other run

  bool is_estimate() const { return basis == Basis::cycles || basis == Basis::bytes; }
  bool is_load() const { return std::ranges::any_of(*rows, &Row::is_of_a_load); }
  /// The recommended point, which comes first; null if none can win.
  const Point* best() const { return ranked.front().can_win() ? &ranked.front() : nullptr; }
  Overrides settings_of(const Point& point) const;
  /// `key=value key=value`, ready for a shell. For `tune`, only what differs from the start.
  std::string arguments_of(const Point& point) const;
  /// `1.27×`, `255`, or milliseconds, cycles or bytes.
  std::string score_text(double score) const;
  /// Its two ends, the smaller figure first; empty if they are equal.
  std::string interval_text(const Interval& score, std::string_view between) const;
  std::string score_title() const;
};

/// `tuning` is the content of `kTuningFile`, or an empty object.
Points points_of(std::vector<Row> rows, const Json& tuning);

}  // namespace stridewise::report
