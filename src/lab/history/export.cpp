#include "lab/history/export.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "lab/rows/row_json.h"

namespace stridewise {
namespace {

bool would_be_a_formula(std::string_view text) {
  if (text.starts_with('\t') || text.starts_with('\r')) return true;
  const std::string_view start = trim(text);
  const bool negative_number = start.size() > 1 && start.front() == '-' &&
                               start.find_first_not_of("0123456789.", 1) == std::string_view::npos;
  return start.find_first_of("=+-@") == 0 && !negative_number;
}

std::set<std::string> keys_in(const Database& database, const std::vector<StoredPoint>& points,
                              const char* query) {
  std::set<std::string> keys;
  Statement rows = database.prepare(query);
  for (const StoredPoint& point : points) {
    for (rows.with({point.job_uuid}); rows.next();) keys.insert(rows.text(0));
  }
  return keys;
}

void visit_with_runs(const Database& database, const std::vector<StoredPoint>& points,
                     const std::function<void(const StoredPoint&, const Row&)>& visit) {
  StoredRun run;
  visit_rows(database, points, [&](const StoredPoint& point, Row row) {
    if (run.number != point.run) run = stored_run(database, point.run);
    row.run_id = run.info.id;
    row.timestamp = run.info.time;
    visit(point, row);
  });
}

}  // namespace

void export_rows(const Database& database, const std::vector<StoredPoint>& points,
                 const std::function<void(Json)>& visit) {
  visit_with_runs(database, points, [&](const StoredPoint& point, const Row& row) {
    Json document = row_json(row);
    document["uuid"] = point.job_uuid;
    visit(std::move(document));
  });
}

void export_json(const Database& database, const std::vector<StoredPoint>& points, const TextSink& write) {
  const char* separator = "\n";
  write("[");
  export_rows(database, points, [&](const Json& row) {
    write(separator + dump_json(row));
    separator = ",\n";
  });
  write("\n]\n");
}

void export_csv(const Database& database, const std::vector<StoredPoint>& points, const TextSink& write) {
  std::set<std::string> dimensions =
      keys_in(database, points, "SELECT metadata_key FROM metadata_history WHERE job_uuid = ?");
  dimensions.erase(kConfigDimension);
  const std::set<std::string> metrics =
      keys_in(database, points, "SELECT metric_key FROM metric_history WHERE job_uuid = ?");
  std::string titles = "uuid,run_id,timestamp";
  for (const std::string& key : dimensions) titles += ',' + csv_field(key);
  for (const std::string& key : metrics) titles += ',' + csv_field(key);
  write(titles + "\r\n");
  visit_with_runs(database, points, [&](const StoredPoint& point, const Row& row) {
    std::string line = fmt::format("{},{},{}", point.job_uuid, row.run_id, row.timestamp);
    for (const std::string& key : dimensions) line += ',' + csv_field(row.dimension(key));
    for (const std::string& key : metrics) {
      const std::optional<double> value = row.metric(key);
      line += value ? fmt::format(",{}", *value) : ",";
    }
    write(line + "\r\n");
  });
}

std::string csv_field(std::string_view text) {
  std::string field = would_be_a_formula(text) ? "'" : "";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  // Some spreadsheets split at semicolons or tabs too.
  return field.find_first_of(",;\"\t\r\n") == std::string::npos ? field : '"' + field + '"';
}

}  // namespace stridewise
