// Bytes in order, from memory or from a file that may be compressed, through a small buffer.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"

namespace stridewise::xla {

class ByteSource;

class ByteStream {
 public:
  static constexpr int kEnd = -1;

  /// `bytes` must outlive the stream.
  explicit ByteStream(std::string_view bytes);
  /// Undoes gzip and xz, whatever the file's name, and decodes text. Throws InputError if it cannot be read.
  explicit ByteStream(const fs::path& path);
  ~ByteStream();

  int peek() { return next_ != end_ || refill() ? static_cast<unsigned char>(*next_) : kEnd; }
  int get() { return next_ != end_ || refill() ? static_cast<unsigned char>(*next_++) : kEnd; }

  /// What is buffered, without consuming it: `at_least` bytes or more (up to 4096), unless the input ends.
  std::string_view ahead(size_t at_least = 1);
  /// Consumes bytes that `ahead` has shown.
  void advance(size_t count) { next_ += count; }

  uint64_t position() const { return bytes_before_ + (next_ - begin_); }
  int64_t line() const;
  /// Why decompression stopped early; empty if it did not.
  std::string_view fault() const;

 private:
  bool refill();

  std::unique_ptr<ByteSource> source_;
  std::string buffer_;
  const char* begin_ = nullptr;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  uint64_t bytes_before_ = 0;
  int64_t lines_before_ = 0;
};

}  // namespace stridewise::xla
