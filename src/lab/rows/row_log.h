#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "lab/rows/row.h"

namespace stridewise {

/// In a run's folder.
inline constexpr const char* kRowsFile = "results.jsonl";

/// A file of rows, one a line, that only grows and survives a kill at any moment. One process holds it at a
/// time.
class RowLog {
 public:
  /// Creates the file if need be and cuts off a torn last line. Throws RunError if another process holds it.
  explicit RowLog(fs::path path);

  /// Returns once the row is on the disk.
  void append(const Row& row);

 private:
  Descriptor open() const;
  void lock() const;
  void repair_last_line() const;
  void write_and_sync(std::string_view bytes) const;
  [[noreturn]] void fail(std::string_view action, int cause) const;

  fs::path path_;
  Descriptor descriptor_;
};

/// The lines of a file that are not rows.
struct OtherLines {
  int64_t count = 0;
  int64_t first = 0;

  /// Throws InputError once there are too many for a file of rows.
  void add(int64_t number, const fs::path& file);
  void warn_of(const fs::path& file) const;
};

/// "line 3 of FILE", for messages.
std::string line_name(const fs::path& file, int64_t number);

/// Visits each line that is a whole row, holding one at a time. A missing file has none.
void read_rows(const fs::path& path, const std::function<void(Row)>& visit);

}  // namespace stridewise
