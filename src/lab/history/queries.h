// Reading the history.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "config/config.h"
#include "lab/history/database.h"
#include "lab/history/point_settings.h"
#include "lab/history/run.h"
#include "lab/history/schema.h"

namespace stridewise {

/// A condition in SQL on `points` joined with `runs`.
struct PointFilter {
  std::string sql = "1";
  SqlValues values;
};

/// The points that meet every `key=value`: `run`, `build`, `machine`, `command`, `status`, `since`, `until`,
/// or any dimension or setting. `*` in a value stands for any text. Throws InputError for a key that no row
/// has.
PointFilter point_filter(const Database& database, const Overrides& conditions);

struct StoredRun {
  int64_t number = 0;  ///< `runs.id`
  RunInfo info;
  std::string command;
  int64_t points = 0;  ///< those that pass the filter
  int64_t failed = 0;
};

/// The latest `limit` runs with a point that passes the filter, or all for 0; oldest first.
std::vector<StoredRun> list_runs(const Database& database, const PointFilter& filter, int64_t limit = 0);

StoredRun stored_run(const Database& database, int64_t number);

struct PointCounts {
  int64_t runs = 0;
  int64_t points = 0;
};

PointCounts count_points(const Database& database, const PointFilter& filter);

struct StoredPoint {
  int64_t run = 0;
  int64_t series = 0;
  std::string job_uuid;
  Status status{};
  std::vector<StoredTiming> timings;
};

/// The latest `limit` points that pass the filter, or all for 0; oldest first.
std::vector<StoredPoint> list_points(const Database& database, const PointFilter& filter, int64_t limit = 0);

/// Visits each point's row, from xlml's tables. The history is not locked during a visit.
void visit_rows(const Database& database, const std::vector<StoredPoint>& points,
                const std::function<void(const StoredPoint&, Row)>& visit);

struct StoredSeries {
  std::string machine;
  PointSettings settings;
};

StoredSeries stored_series(const Database& database, int64_t series);

/// For each series, the latest one that asked for the same, whatever then ran; mostly itself.
std::map<int64_t, int64_t> series_successors(const Database& database);

/// The key for each `StoredTiming::metric`.
std::map<uint32_t, std::string> timing_keys(const Database& database);

}  // namespace stridewise
