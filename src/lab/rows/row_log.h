#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "lab/rows/row.h"

namespace stridewise {

/// In a run's folder.
inline constexpr const char* kRowsFile = "results.jsonl";

/// A file of rows, one a line, that only grows and survives a kill at any moment. One process holds it at a
/// time.
class RowLog {
 public:
  /// Creates the file if need be and cuts off a torn last line. Throws RunError if another process holds it.
  explicit RowLog(std::filesystem::path path);
  ~RowLog();
  RowLog(const RowLog&) = delete;
  RowLog& operator=(const RowLog&) = delete;

  /// Returns once the row is on the disk.
  void append(const Row& row);

 private:
  void lock() const;
  void repair_last_line() const;
  void write_and_sync(std::string_view bytes) const;
  [[noreturn]] void fail(std::string_view action, int cause) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

/// The lines of a file that are not rows.
struct OtherLines {
  int64_t count = 0;
  int64_t first = 0;

  /// Throws InputError once there are too many for a file of rows.
  void add(int64_t number, const std::filesystem::path& file);
  void warn_of(const std::filesystem::path& file) const;
};

/// "line 3 of FILE", for messages.
std::string line_name(const std::filesystem::path& file, int64_t number);

/// Visits each line that is a whole row, holding one at a time. A missing file has none.
void read_rows(const std::filesystem::path& path, const std::function<void(Row)>& visit);

}  // namespace stridewise
