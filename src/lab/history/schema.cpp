#include "lab/history/schema.h"

#include "base/error.h"

namespace stridewise {
namespace {

constexpr int64_t kSchemaVersion = 1;

// xlml's three tables hold every result. The others are small, and spare the commands a scan of those.
constexpr const char* kTables = R"(
CREATE TABLE job_history (
  uuid TEXT NOT NULL PRIMARY KEY, timestamp TIMESTAMP NOT NULL, owner TEXT NOT NULL, job_name TEXT NOT NULL,
  job_status INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE metric_history (
  job_uuid TEXT NOT NULL, metric_key TEXT NOT NULL, metric_value FLOAT NOT NULL,
  PRIMARY KEY (job_uuid, metric_key)) WITHOUT ROWID;
CREATE TABLE metadata_history (
  job_uuid TEXT NOT NULL, metadata_key TEXT NOT NULL, metadata_value TEXT NOT NULL,
  PRIMARY KEY (job_uuid, metadata_key)) WITHOUT ROWID;

CREATE TABLE runs (
  id INTEGER PRIMARY KEY, uuid TEXT NOT NULL UNIQUE, name TEXT NOT NULL, time TEXT NOT NULL, build TEXT NOT NULL,
  machine TEXT NOT NULL, one_process INTEGER NOT NULL, command TEXT NOT NULL);
CREATE INDEX runs_by_time ON runs (time);

-- A series is one point's settings on one machine, as a JSON object.
CREATE TABLE series (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, machine TEXT NOT NULL, settings TEXT NOT NULL);

CREATE TABLE points (
  id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, series INTEGER NOT NULL REFERENCES series,
  status TEXT NOT NULL, timings BLOB NOT NULL, job_uuid TEXT NOT NULL, fingerprint TEXT NOT NULL UNIQUE);
CREATE INDEX points_by_run ON points (run, status);
CREATE INDEX points_by_series ON points (series);
CREATE TABLE timing_keys (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE);

-- Each distinct dimension or setting, and the points that have it.
CREATE TABLE labels (id INTEGER PRIMARY KEY, key TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (key, value));
CREATE TABLE point_labels (label INTEGER NOT NULL, point INTEGER NOT NULL, PRIMARY KEY (label, point)) WITHOUT ROWID;
)";

// One statement reads both facts, so another process cannot make the tables in between.
bool has_tables(const Database& database, const fs::path& path) {
  Statement state =
      database.prepare("SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version");
  state.next();
  const int64_t version = state.integer(0);
  if (version > kSchemaVersion) {
    throw InputError(
        "the history {} has schema version {}, and this build knows {}; use a newer Stridewise or another "
        "history_file",
        path.string(), version, kSchemaVersion);
  }
  if (version != kSchemaVersion && state.integer(1) > 0)
    throw InputError("{} is another program's database; give another history_file", path.string());
  return version == kSchemaVersion;
}

void make_tables(const Database& database) {
  database.execute(fmt::format("{} PRAGMA user_version = {}", kTables, kSchemaVersion));
}

}  // namespace

Database open_history_to_write(const fs::path& path) {
  std::error_code reported_by_open;
  fs::create_directories(path.parent_path(), reported_by_open);
  Database database(path);
  database.write([&] {
    if (!has_tables(database, path)) make_tables(database);
  });
  return database;
}

Database open_history_to_read(const fs::path& path) {
  if (std::error_code error; fs::exists(path, error) || error) {
    Database database(path);
    if (has_tables(database, path)) return database;
  }
  Database empty(":memory:");
  make_tables(empty);
  return empty;
}

}  // namespace stridewise
