#include "lab/history/database.h"

#include <sqlite3.h>

#include <chrono>
#include <thread>

#include "base/error.h"

namespace stridewise {
namespace {

[[noreturn]] void fail_with(sqlite3* connection) {
  const char* file = sqlite3_db_filename(connection, "main");
  const std::string cause =
      fmt::format("cannot use the history {}: {}", file != nullptr ? file : "", sqlite3_errmsg(connection));
  const int code = sqlite3_errcode(connection);
  if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT)
    throw InputError("{}; move it away or give another history_file", cause);
  if (code == SQLITE_BUSY) throw RunError("{}; end the program that holds it", cause);
  throw RunError("{}; check its permissions and free space, or give another history_file", cause);
}

// SQLite's own handler backs off to 100 ms, and so could miss every gap between a long import's writes.
int wait_for_lock(void* /*unused*/, int tries) {
  constexpr std::chrono::milliseconds kPause(5);
  constexpr std::chrono::seconds kLongestWait(60);
  std::this_thread::sleep_for(kPause);
  return tries * kPause < kLongestWait ? 1 : 0;
}

struct Binder {
  sqlite3_stmt* statement;
  int place;

  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, place, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, place, value); }
  int operator()(const std::string& text) const {
    return sqlite3_bind_text64(statement, place, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  int operator()(const SqlBlob& blob) const {
    return sqlite3_bind_blob64(statement, place, blob.bytes.data(), blob.bytes.size(), SQLITE_STATIC);
  }
};

}  // namespace

Statement::Statement(sqlite3* connection, const std::string& sql) : statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(connection, sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) fail_with(connection);
  statement_.reset(prepared);
}

Statement& Statement::with(SqlValues values) {
  sqlite3_reset(statement_.get());
  values_ = std::move(values);
  int place = 0;
  for (const SqlValue& value : values_) {
    if (std::visit(Binder{statement_.get(), ++place}, value) != SQLITE_OK)
      fail_with(sqlite3_db_handle(statement_.get()));
  }
  return *this;
}

bool Statement::next() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) fail_with(sqlite3_db_handle(statement_.get()));
  return code == SQLITE_ROW;
}

int64_t Statement::run(SqlValues values) {
  with(std::move(values));
  int64_t last = 0;
  while (next()) last = integer(0);
  return last;
}

int64_t Statement::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

double Statement::number(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string_view Statement::bytes(int column) const {
  const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {start, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

// The journal stays SQLite's default: a write-ahead log does not work on the network file systems that
// clusters keep home folders on.
Database::Database(const fs::path& path) : connection_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &opened,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  if (code != SQLITE_OK) {
    throw InputError("cannot open the history {}: {}; give a history_file that can be written", path.string(),
                     sqlite3_errstr(code));
  }
  sqlite3_busy_handler(opened, wait_for_lock, nullptr);
  execute("PRAGMA cache_size = -65536");  // in KiB, taken only as needed
}

void Database::execute(const std::string& statements) const {
  if (sqlite3_exec(connection_.get(), statements.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK)
    fail_with(connection_.get());
}

Statement Database::prepare(const std::string& sql, SqlValues values) const {
  Statement statement(connection_.get(), sql);
  statement.with(std::move(values));
  return statement;
}

void Database::roll_back() const { sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr); }

}  // namespace stridewise
