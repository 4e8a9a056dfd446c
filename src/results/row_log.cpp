#include "results/row_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace stridewise {
namespace {

std::optional<Json> parse_row(const std::string& line) {
  Json row = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto has_group = [&](const char* name) { return row.contains(name) && row[name].is_object(); };
  if (!has_group("metrics") || !has_group("dimensions")) return std::nullopt;
  return row;
}

// A new file's name is on the disk only once its folder is. Some file systems cannot sync a folder.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

RowLog::RowLog(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code reported_by_open;
  std::filesystem::create_directories(path_.parent_path(), reported_by_open);
  descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail("open");
  try {
    lock();
    repair_last_line();
  } catch (...) {
    ::close(descriptor_);
    throw;
  }
  sync_folder(path_.parent_path());
}

RowLog::~RowLog() { ::close(descriptor_); }

void RowLog::append(const Json& row) { write_and_sync(dump_json(row) + '\n'); }

void RowLog::lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) {
    throw RunError("another sweep is writing {}; wait for it to end, or give another run_name",
                   path_.string());
  }
  warn("{} cannot be locked on this file system: run one sweep at a time in its folder", path_.string());
}

void RowLog::repair_last_line() const {
  std::ifstream file(path_, std::ios::binary);
  std::string line;
  off_t whole_lines = 0;
  while (std::getline(file, line) && !file.eof()) whole_lines += static_cast<off_t>(line.size()) + 1;
  if (line.empty()) return;
  // A kill leaves no carriage return. With one, these are rows that an editor saved with other line ends.
  if (parse_row(line) || line.find('\r') != std::string::npos) {
    write_and_sync("\n");
    return;
  }
  if (::ftruncate(descriptor_, whole_lines) != 0) fail("repair");
  note("cut an unfinished last line from {}", path_.string());
}

void RowLog::write_and_sync(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail("write");
    if (written > 0) bytes.remove_prefix(written);
  }
  if (::fsync(descriptor_) != 0) fail("write");
}

void RowLog::fail(std::string_view action) const {
  const std::string cause = std::generic_category().message(errno);
  throw RunError("cannot {} {}: {}; check base_output_directory and its free space", action, path_.string(),
                 cause);
}

void read_rows(const std::filesystem::path& path, const std::function<void(Json)>& visit) {
  std::ifstream file(path, std::ios::binary);
  std::string line;
  for (int64_t number = 1; std::getline(file, line); ++number) {
    if (std::optional<Json> row = parse_row(line)) {
      visit(std::move(*row));
    } else if (!file.eof() && !trim(line).empty()) {
      warn("line {} of {} is not a row and is passed over", number, path.string());
    }
  }
}

}  // namespace stridewise
