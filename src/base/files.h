// Reading and writing local files. Every error names the file and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace stridewise {

/// Replaces a leading `~` with the home folder, as a shell would have outside `key=~/x`.
std::filesystem::path expand_home(std::string_view path);

/// Whether something is there. A folder that may not be searched holds nothing.
bool is_present(const std::filesystem::path& path);

/// The most that is read into memory whole, unless a reader sets less.
inline constexpr size_t kLargestFile = 256'000'000;

/// The file's bytes, unchanged. A file of more than `largest` bytes is an InputError.
std::string read_bytes(const std::filesystem::path& path, size_t largest = kLargestFile);

/// The file as UTF-8: a byte-order mark is dropped and UTF-16 is converted. Line ends are kept.
std::string read_text(const std::filesystem::path& path, size_t largest = kLargestFile);

/// Visits the lines of a file of any size, holding one at a time. Each keeps its line feed, if it has one.
void read_lines(const std::filesystem::path& path, const std::function<void(std::string_view)>& visit);

/// The cause of a failed write and what to do about it, for an `errno`.
std::string write_failure_text(int cause);

/// Creates missing folders and replaces the file in one step, so a reader never sees half of it.
void write_file(const std::filesystem::path& path, std::string_view content);

/// A file read at any offset, from any thread. Unlike a mapping, it adds nothing to the resident size.
class RandomAccessFile {
 public:
  explicit RandomAccessFile(std::filesystem::path path);
  ~RandomAccessFile();
  RandomAccessFile(const RandomAccessFile&) = delete;
  RandomAccessFile& operator=(const RandomAccessFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }
  /// Reads exactly `bytes` bytes or throws.
  void read(uint64_t offset, size_t bytes, void* out) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

}  // namespace stridewise
