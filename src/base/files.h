// Reading and writing local files. Every error names the file and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace stridewise {

/// Replaces a leading `~` with the home folder, as a shell would have outside `key=~/x`.
std::filesystem::path expand_home(std::string_view path);

/// The file's bytes, unchanged.
std::string read_bytes(const std::filesystem::path& path);

/// The file as UTF-8: a byte-order mark is dropped and UTF-16 is converted. Line ends are kept.
std::string read_text(const std::filesystem::path& path);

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
