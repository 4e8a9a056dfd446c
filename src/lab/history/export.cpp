#include "lab/history/export.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"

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

}  // namespace

void export_rows(const Database& database, const std::vector<StoredPoint>& points,
                 const std::function<void(Json)>& visit) {
  StoredRun run;
  visit_rows(database, points, [&](const StoredPoint& point, Json row) {
    if (run.number != point.run) run = stored_run(database, point.run);
    row["uuid"] = point.job_uuid;
    row["run_id"] = run.info.id;
    row["timestamp"] = run.info.time;
    visit(std::move(row));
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
  dimensions.erase("config_json_string");
  const std::set<std::string> metrics =
      keys_in(database, points, "SELECT metric_key FROM metric_history WHERE job_uuid = ?");
  std::string titles = "uuid,run_id,timestamp";
  for (const std::string& key : dimensions) titles += ',' + csv_field(key);
  for (const std::string& key : metrics) titles += ',' + csv_field(key);
  write(titles + "\r\n");
  export_rows(database, points, [&](const Json& row) {
    std::string line =
        fmt::format("{},{},{}", row.value("uuid", ""), row.value("run_id", ""), row.value("timestamp", ""));
    for (const std::string& key : dimensions) line += ',' + csv_field(dimension_of(row, key));
    const Json& values = row["metrics"];
    for (const std::string& key : metrics) {
      const auto value = values.find(key);
      line += value == values.end() ? "," : fmt::format(",{}", value->get<double>());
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
