// Reading and writing local files. Every error names the file and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace stridewise {

namespace fs = std::filesystem;

/// Replaces a leading `~` with the home folder, as a shell would have outside `key=~/x`.
fs::path expand_home(std::string_view path);

/// Whether something is there. A folder that may not be searched holds nothing.
bool is_present(const fs::path& path);
bool is_folder(const fs::path& path);

/// The most that is read into memory whole, unless a reader sets less.
inline constexpr size_t kLargestFile = 256'000'000;

/// The file's bytes, unchanged. A file of more than `largest` bytes is an InputError.
std::string read_bytes(const fs::path& path, size_t largest = kLargestFile);

/// Turns a file's bytes into UTF-8, whole or piece by piece. A byte-order mark is dropped, UTF-16 is
/// converted, and bytes without a mark pass unchanged. So do line ends.
class TextDecoder {
 public:
  explicit TextDecoder(std::string source) : source_(std::move(source)) {}
  /// The first piece must hold the whole mark. Damaged UTF-16 is an InputError that names the source.
  std::string decode(std::string bytes, bool is_last = true);

 private:
  std::string source_;
  bool is_first_ = true;
  const char* utf16_ = nullptr;  // iconv's name for the byte order
  std::string unfinished_;       // a character that the last piece cut
};

/// The file, decoded.
std::string read_text(const fs::path& path, size_t largest = kLargestFile);

/// `bytes` is for a file that is then cut or appended to, where sizes must be those on disk.
enum class ReadAs { text, bytes };

/// Visits the lines of a file of any size, holding one at a time. Each keeps its line feed, if it has one.
void read_lines(const fs::path& path, const std::function<void(std::string_view)>& visit,
                ReadAs content = ReadAs::text);

/// The cause of a failed write and what to do about it, for an `errno`.
std::string write_failure_text(int cause);

/// Creates missing folders and replaces the file in one step, so a reader never sees half of it.
void write_file(const fs::path& path, std::string_view content);

/// An open file, which is closed with this. A negative number stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int get() const { return number_; }
  /// Everything in the file, as far as it can be read.
  std::string content() const;
  void replace_content(std::string_view bytes) const;

 private:
  int number_;
};

/// For a child's streams and messages. A kill leaves nothing behind, and unlike a pipe it never blocks.
Descriptor file_in_memory();

/// A file that is read at any offset, from any thread. It need not be on this machine.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// For messages. Only that of a local file can be opened.
  virtual const fs::path& path() const = 0;
  virtual uint64_t size() const = 0;
  /// Reads exactly `bytes` bytes or throws.
  virtual void read(uint64_t offset, size_t bytes, void* out) const = 0;
};

/// A local file. Unlike a mapping, it adds nothing to the resident size.
class RandomAccessFile final : public ByteSource {
 public:
  explicit RandomAccessFile(fs::path path);

  const fs::path& path() const override { return path_; }
  uint64_t size() const override { return size_; }
  void read(uint64_t offset, size_t bytes, void* out) const override;

 private:
  fs::path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
};

}  // namespace stridewise
