// A thin layer over SQLite. Values are always bound, never spliced into a statement.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace stridewise {

struct SqlBlob {
  std::string bytes;
};

using SqlValue = std::variant<int64_t, double, std::string, SqlBlob>;
using SqlValues = std::vector<SqlValue>;

class Statement {
 public:
  Statement(sqlite3* connection, const std::string& sql);

  /// Starts again with these values for its `?`s.
  Statement& with(SqlValues values);
  /// Moves to the next row of the answer; false after the last.
  bool next();
  /// Runs to the end. Returns the first column of the last row, or 0 if there was none.
  int64_t run(SqlValues values = {});

  int64_t integer(int column) const;
  double number(int column) const;
  /// A text or a blob, valid until the next row.
  std::string_view bytes(int column) const;
  std::string text(int column) const { return std::string(bytes(column)); }

 private:
  SqlValues values_;  // SQLite reads them in place
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

class Database {
 public:
  /// `:memory:` gives a database without a file.
  explicit Database(const fs::path& path);

  void execute(const std::string& statements) const;
  Statement prepare(const std::string& sql, SqlValues values = {}) const;

  /// Does all of `work` or none, after waiting for other writers.
  template <typename Work>
  void write(Work work) const {
    execute("BEGIN IMMEDIATE");
    try {
      work();
      execute("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

 private:
  void roll_back() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace stridewise
