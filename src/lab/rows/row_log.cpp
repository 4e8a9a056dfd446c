#include "lab/rows/row_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "lab/rows/row_json.h"

namespace stridewise {
namespace {

std::optional<Row> parse_row(std::string_view line, std::string_view source) {
  return row_from_json(try_parse_json(line, source));
}

}  // namespace

RowLog::RowLog(fs::path path) : path_(std::move(path)), descriptor_(open()) {
  lock();
  repair_last_line();
  // A new file's name is on the disk only once its folder is. Some file systems cannot sync a folder.
  ::fsync(Descriptor(::open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

Descriptor RowLog::open() const {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  if (error) fail("create", error.value());
  Descriptor file(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (file.get() < 0) fail("open", errno);
  return file;
}

void RowLog::append(const Row& row) { write_and_sync(rows_text({&row, 1})); }

void RowLog::lock() const {
  if (::flock(descriptor_.get(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) {
    throw RunError("another sweep is writing {}; wait for it to end, or give another run_name",
                   path_.string());
  }
  warn("{} cannot be locked on this file system: run one sweep at a time in its folder", path_.string());
}

void RowLog::repair_last_line() const {
  std::string line;
  off_t whole_lines = 0;
  const auto take_line = [&](std::string_view next) {
    if (next.ends_with('\n')) {
      whole_lines += static_cast<off_t>(next.size());
    } else {
      line = next;
    }
  };
  read_lines(path_, take_line, ReadAs::bytes);
  if (line.empty()) return;
  // A kill leaves no carriage return. With one, these are rows that an editor saved with other line ends.
  if (parse_row(line, "the last line of " + path_.string()) || line.find('\r') != std::string::npos) {
    write_and_sync("\n");
    return;
  }
  if (::ftruncate(descriptor_.get(), whole_lines) != 0) fail("repair", errno);
  note("cut an unfinished last line from {}", path_.string());
}

void RowLog::write_and_sync(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail("write", errno);
    if (written > 0) bytes.remove_prefix(written);
  }
  if (::fsync(descriptor_.get()) != 0) fail("write", errno);
}

void RowLog::fail(std::string_view action, int cause) const {
  throw RunError("cannot {} {}, below base_output_directory: {}. Finished rows are kept", action,
                 path_.string(), write_failure_text(cause));
}

void OtherLines::add(int64_t number, const fs::path& file) {
  constexpr int64_t kMostOtherLines = 100'000;
  if (count++ == 0) first = number;
  if (count <= kMostOtherLines) return;
  throw InputError("{} has more than {} lines that are not rows, the limit; check that it is the right file",
                   file.string(), kMostOtherLines);
}

void OtherLines::warn_of(const fs::path& file) const {
  if (count == 1) warn("{} is not a row and is passed over", line_name(file, first));
  if (count > 1)
    warn("{} lines of {} are not rows and are passed over; the first is line {}", count, file.string(),
         first);
}

std::string line_name(const fs::path& file, int64_t number) {
  return fmt::format("line {} of {}", number, file.string());
}

void read_rows(const fs::path& path, const std::function<void(Row)>& visit) {
  if (!is_present(path)) return;
  int64_t number = 0;
  OtherLines others;
  const auto take_line = [&](std::string_view line) {
    ++number;
    if (trim(line).empty()) return;
    if (std::optional<Row> row = parse_row(line, line_name(path, number))) {
      visit(std::move(*row));
    } else if (line.ends_with('\n')) {  // a last line may still be on its way
      others.add(number, path);
    }
  };
  read_lines(path, take_line, ReadAs::bytes);
  others.warn_of(path);
}

}  // namespace stridewise
