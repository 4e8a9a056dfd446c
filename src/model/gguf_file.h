// The header of a GGUF file: its metadata and its list of tensors.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/files.h"

namespace stridewise {

struct GgufTensor {
  std::string name;
  std::vector<int64_t> shape;  ///< outermost first, the reverse of the file's order
  uint32_t type = 0;           ///< ggml's number for it
  uint64_t offset = 0;         ///< from the start of the file
};

/// An accessor gives nothing for an absent key, and throws InputError for a value of another type.
class GgufFile {
 public:
  explicit GgufFile(fs::path path);
  explicit GgufFile(std::shared_ptr<const ByteSource> source);

  const std::shared_ptr<const ByteSource>& source() const { return source_; }
  const fs::path& path() const { return source_->path(); }
  const std::vector<GgufTensor>& tensors() const { return tensors_; }

  std::vector<std::string> keys() const;
  bool has(std::string_view key) const { return metadata_.contains(key); }
  std::optional<std::string> text(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;  ///< a float or an integer
  std::optional<bool> flag(std::string_view key) const;

  /// Arrays; empty for an absent key. Booleans count as integers.
  const std::vector<std::string>& texts(std::string_view key) const;
  const std::vector<int64_t>& integers(std::string_view key) const;
  const std::vector<double>& numbers(std::string_view key) const;

  /// A single value is held as an array of one.
  using Value = std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;

 private:
  template <typename T>
  const std::vector<T>& array(std::string_view key) const;
  template <typename T>
  std::optional<T> single(std::string_view key) const;

  std::shared_ptr<const ByteSource> source_;
  std::map<std::string, Value, std::less<>> metadata_;
  std::vector<GgufTensor> tensors_;
};

}  // namespace stridewise
