#include "lab/history/queries.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/utc.h"
#include "config/keys.h"

namespace stridewise {
namespace {

constexpr const char* kRunColumns = "runs.id, uuid, name, time, build, machine, one_process, command";

// Of GLOB's special characters, only `*` keeps its meaning.
std::string glob_of(const std::string& value) {
  std::string pattern;
  for (const char letter : value)
    pattern += letter == '[' || letter == '?' ? fmt::format("[{}]", letter) : std::string(1, letter);
  return pattern;
}

std::string time_bound(const std::string& key, const std::string& value) {
  std::string time = utc_time_of(value);
  if (time.empty())
    throw InputError("{}={} is no date; write it as 2025-01-28 or 2025-01-28T17:05, in UTC", key, value);
  const bool whole_day = key == "until" && value.find(':') == std::string::npos && time.ends_with("00:00:00");
  return whole_day ? time.substr(0, time.find(' ')) + " 23:59:59" : time;
}

void require_label_key(const Database& database, const std::string& key) {
  if (find_key(key) != nullptr || database.prepare("SELECT 1 FROM labels WHERE key = ?", {key}).next())
    return;
  std::vector<std::string> keys = {"run",    "build", "machine", "command",
                                   "status", "since", "until",   "history_file"};
  for (Statement known = database.prepare("SELECT DISTINCT key FROM labels"); known.next();)
    keys.push_back(known.text(0));
  throw InputError("no recorded row has the key {}; did you mean {}?", key, nearest(key, keys));
}

PointFilter label_condition(const Database& database, const std::string& key, const std::string& value) {
  require_label_key(database, key);
  constexpr std::string_view kLabelled =
      "(SELECT point FROM labels JOIN point_labels ON label = labels.id WHERE key = ? AND {})";
  const std::string canonical = canonical_setting(key, value);
  // A setting at its default has no label unless it is a dimension, so look for the points without another
  // value.
  if (const Key* known = find_key(key); known != nullptr && canonical == known->default_value) {
    return {fmt::format("(points.id NOT IN {} OR points.id IN {})", fmt::format(kLabelled, "value != ?"),
                        fmt::format(kLabelled, "value = ?")),
            {key, canonical, key, canonical}};
  }
  return {"points.id IN " + fmt::format(kLabelled, "(value GLOB ? OR value = ?)"),
          {key, glob_of(value), canonical}};
}

PointFilter condition_of(const Database& database, const std::string& key, const std::string& value) {
  const std::string pattern = glob_of(value);
  if (key == "run" || key == "run_name") {
    constexpr size_t kShortestId = 8;
    return {"(name GLOB ? OR uuid GLOB ?)", {pattern, value.size() >= kShortestId ? pattern + '*' : ""}};
  }
  // Our builds are `version+commit`, and a commit may be given by its first digits.
  if (key == "build") return {"(build GLOB ? OR build GLOB ?)", {pattern + '*', "*+" + pattern + '*'}};
  if (key == "machine")
    return {"series IN (SELECT id FROM series WHERE machine GLOB ?)", {'*' + pattern + '*'}};
  if (key == "command" || key == "status") return {key + " GLOB ?", {pattern}};
  if (key == "since") return {"time >= ?", {time_bound(key, value)}};
  if (key == "until") return {"time <= ?", {time_bound(key, value)}};
  return label_condition(database, key, value);
}

StoredRun run_at(const Statement& row) {
  return {.number = row.integer(0),
          .info = {row.text(1), row.text(2), row.text(3), row.text(4), row.text(5), row.integer(6) != 0},
          .command = row.text(7)};
}

std::vector<StoredTiming> unpack_timings(std::string_view blob) {
  std::vector<StoredTiming> timings(blob.size() / sizeof(StoredTiming));
  if (!timings.empty()) std::memcpy(timings.data(), blob.data(), timings.size() * sizeof(StoredTiming));
  return timings;
}

int64_t sql_limit(int64_t limit) { return limit == 0 ? -1 : limit; }

}  // namespace

PointFilter point_filter(const Database& database, const Overrides& conditions) {
  PointFilter filter;
  for (const auto& [key, value] : conditions) {
    const PointFilter condition = condition_of(database, key, value);
    filter.sql += " AND " + condition.sql;
    filter.values.insert(filter.values.end(), condition.values.begin(), condition.values.end());
  }
  return filter;
}

std::vector<StoredRun> list_runs(const Database& database, const PointFilter& filter, int64_t limit) {
  Statement rows = database.prepare(
      fmt::format(
          "SELECT {}, count(*), sum(status NOT IN ('ok', 'estimate')) FROM points JOIN runs ON runs.id = run "
          "WHERE {} GROUP BY run ORDER BY time DESC, run DESC LIMIT {}",
          kRunColumns, filter.sql, sql_limit(limit)),
      filter.values);
  std::vector<StoredRun> runs;
  while (rows.next()) {
    StoredRun& run = runs.emplace_back(run_at(rows));
    run.points = rows.integer(8);
    run.failed = rows.integer(9);
  }
  std::ranges::reverse(runs);
  return runs;
}

StoredRun stored_run(const Database& database, int64_t number) {
  Statement row = database.prepare(fmt::format("SELECT {} FROM runs WHERE id = ?", kRunColumns), {number});
  row.next();
  return run_at(row);
}

PointCounts count_points(const Database& database, const PointFilter& filter) {
  Statement row = database.prepare(
      "SELECT count(DISTINCT run), count(*) FROM points JOIN runs ON runs.id = run WHERE " + filter.sql,
      filter.values);
  row.next();
  return {row.integer(0), row.integer(1)};
}

std::vector<StoredPoint> list_points(const Database& database, const PointFilter& filter, int64_t limit) {
  Statement rows = database.prepare(
      fmt::format(
          "SELECT run, series, job_uuid, status, timings FROM points JOIN runs ON runs.id = run WHERE {} "
          "ORDER BY time DESC, run DESC, points.id DESC LIMIT {}",
          filter.sql, sql_limit(limit)),
      filter.values);
  std::vector<StoredPoint> points;
  while (rows.next())
    points.push_back({rows.integer(0), rows.integer(1), rows.text(2),
                      status_named(rows.bytes(3)).value_or(Status::failed), unpack_timings(rows.bytes(4))});
  std::ranges::reverse(points);
  return points;
}

void visit_rows(const Database& database, const std::vector<StoredPoint>& points,
                const std::function<void(const StoredPoint&, Row)>& visit) {
  Statement metrics =
      database.prepare("SELECT metric_key, metric_value FROM metric_history WHERE job_uuid = ?");
  Statement metadata =
      database.prepare("SELECT metadata_key, metadata_value FROM metadata_history WHERE job_uuid = ?");
  for (const StoredPoint& point : points) {
    Row row;
    for (metrics.with({point.job_uuid}); metrics.next();)
      row.metrics.push_back({metrics.text(0), metrics.number(1)});
    for (metadata.with({point.job_uuid}); metadata.next();)
      row.dimensions.emplace_back(metadata.text(0), metadata.text(1));
    visit(point, std::move(row));
  }
}

StoredSeries stored_series(const Database& database, int64_t series) {
  Statement row = database.prepare("SELECT machine, settings FROM series WHERE id = ?", {series});
  row.next();
  return {row.text(0), parse_json(row.text(1), "a series of the history").get<PointSettings>()};
}

std::map<int64_t, int64_t> series_successors(const Database& database) {
  // Rows are slow to read, so only those of series that differ in nothing but what ran are asked.
  std::map<PointSettings, std::vector<StoredPoint>> alike;
  for (Statement all =
           database.prepare("SELECT series, max(job_uuid) FROM points GROUP BY series ORDER BY series DESC");
       all.next();) {
    PointSettings settings = stored_series(database, all.integer(0)).settings;
    for (const char* key : kWhatRanKeys) settings.erase(key);
    StoredPoint& point = alike[settings].emplace_back();
    point.series = all.integer(0);
    point.job_uuid = all.text(1);
  }
  std::map<int64_t, int64_t> successors;
  for (const auto& [settings, points] : alike) {
    successors[points.front().series] = points.front().series;
    if (points.size() == 1) continue;
    std::map<PointSettings, int64_t> latest;
    visit_rows(database, points, [&](const StoredPoint& point, const Row& row) {
      successors[point.series] = latest.emplace(asked_settings_of_row(row), point.series).first->second;
    });
  }
  return successors;
}

std::map<uint32_t, std::string> timing_keys(const Database& database) {
  std::map<uint32_t, std::string> keys;
  for (Statement rows = database.prepare("SELECT id, key FROM timing_keys"); rows.next();)
    keys[rows.integer(0)] = rows.text(1);
  return keys;
}

}  // namespace stridewise
