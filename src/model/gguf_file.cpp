#include "model/gguf_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "model/diagnosis.h"

namespace stridewise {
namespace {

enum class GgufValueType : uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

constexpr uint64_t kLargestGgufHeader = 256'000'000;
constexpr uint64_t kMostGgufValues = 8'000'000;  // of all keys together
constexpr uint64_t kMostGgufKeys = 100'000;
constexpr uint64_t kMostGgufTensors = 1'000'000;

/// Reads the header in order. No length is believed before it is checked against the file's size.
class GgufCursor {
 public:
  explicit GgufCursor(const ByteSource& file) : file_(file) {}

  const ByteSource& file() const { return file_; }
  uint64_t position() const { return position_; }

  /// Valid until the next call.
  std::string_view bytes(uint64_t count) {
    expect(count, 1);
    if (position_ + count > buffer_start_ + buffer_.size()) {
      // A read may be a request to the hub. Growing them gets a header of 10 MB in six, and little beyond it.
      const uint64_t ahead = std::clamp<uint64_t>(3 * position_, 1 << 15, 1 << 22);
      buffer_.resize(std::min(std::max(count, ahead), file_.size() - position_));
      buffer_start_ = position_;
      file_.read(position_, buffer_.size(), buffer_.data());
    }
    position_ += count;
    return std::string_view(buffer_).substr(position_ - count - buffer_start_, count);
  }

  template <typename T>
  T next() {
    if constexpr (std::is_same_v<T, std::string>) {
      return std::string(bytes(next<uint64_t>()));
    } else {
      T value;
      std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
      return value;
    }
  }

  /// Throws unless `count` items of at least `item_bytes` each can follow.
  void expect(uint64_t count, uint64_t item_bytes) const {
    require_within(position_ + std::min(count, kLargestGgufHeader) * item_bytes, kLargestGgufHeader, "bytes");
    if (position_ + count * item_bytes > file_.size())
      reject_cut_short(file_, position_ + count * item_bytes);
  }

  void count_values(uint64_t count) {
    require_within(count, kMostGgufValues, "values");
    require_within(values_ += count, kMostGgufValues, "values");
  }

  void require_within(uint64_t count, uint64_t most, std::string_view what) const {
    if (count > most)
      reject_damaged(file_.path(), fmt::format("its header claims more than {} {}, the limit", most, what));
  }

 private:
  const ByteSource& file_;
  std::string buffer_;
  uint64_t buffer_start_ = 0;
  uint64_t position_ = 0;
  uint64_t values_ = 0;
};

template <typename Stored, typename Held>
GgufFile::Value read_gguf_items(GgufCursor& cursor, uint64_t count) {
  cursor.count_values(count);
  cursor.expect(count, std::min<uint64_t>(sizeof(Stored), 8));
  std::vector<Held> items;
  items.reserve(count);
  for (uint64_t i = 0; i < count; ++i) items.push_back(static_cast<Held>(cursor.next<Stored>()));
  return items;
}

GgufFile::Value read_gguf_value(GgufCursor& cursor, const std::string& key) {
  auto type = cursor.next<GgufValueType>();
  uint64_t count = 1;
  if (type == GgufValueType::array) {
    type = cursor.next<GgufValueType>();
    count = cursor.next<uint64_t>();
  }
  switch (type) {
    case GgufValueType::boolean:
    case GgufValueType::u8: return read_gguf_items<uint8_t, int64_t>(cursor, count);
    case GgufValueType::i8: return read_gguf_items<int8_t, int64_t>(cursor, count);
    case GgufValueType::u16: return read_gguf_items<uint16_t, int64_t>(cursor, count);
    case GgufValueType::i16: return read_gguf_items<int16_t, int64_t>(cursor, count);
    case GgufValueType::u32: return read_gguf_items<uint32_t, int64_t>(cursor, count);
    case GgufValueType::i32: return read_gguf_items<int32_t, int64_t>(cursor, count);
    case GgufValueType::u64:
    case GgufValueType::i64: return read_gguf_items<int64_t, int64_t>(cursor, count);
    case GgufValueType::f32: return read_gguf_items<float, double>(cursor, count);
    case GgufValueType::f64: return read_gguf_items<double, double>(cursor, count);
    case GgufValueType::string: return read_gguf_items<std::string, std::string>(cursor, count);
    default:
      reject_damaged(cursor.file().path(), fmt::format("{:?} has values of type {}", key.substr(0, 80),
                                                       static_cast<uint32_t>(type)));
  }
}

GgufTensor read_gguf_tensor(GgufCursor& cursor) {
  constexpr uint64_t kLargestSize = uint64_t{1} << 56;
  GgufTensor tensor = {cursor.next<std::string>()};
  const auto reject = [&](std::string_view what) {
    reject_damaged(cursor.file().path(),
                   fmt::format("tensor {:?} has an impossible {}", tensor.name.substr(0, 80), what));
  };
  const auto rank = cursor.next<uint32_t>();
  if (rank < 1 || rank > 4) reject("rank");
  tensor.shape.resize(rank);
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot compile libstdc++'s reverse_view
  for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size) {
    *size = cursor.next<int64_t>();
    if (*size < 0 || std::cmp_greater(*size, kLargestSize)) reject("shape");
  }
  tensor.type = cursor.next<uint32_t>();
  tensor.offset = cursor.next<uint64_t>();
  if (tensor.offset > kLargestSize) reject("offset");
  return tensor;
}

void check_gguf_version(GgufCursor& cursor) {
  const fs::path& path = cursor.file().path();
  if (cursor.file().size() < 4 || cursor.bytes(4) != "GGUF") reject_format(cursor.file(), "GGUF");
  const auto version = cursor.next<uint32_t>();
  if (version != 0 && version % (1 << 24) == 0) {
    throw InputError("{}: big-endian GGUF is not supported; get the little-endian file", path.string());
  }
  if (version != 2 && version != 3) {
    throw InputError("{}: GGUF version {} is not supported; get a file of version 2 or 3", path.string(),
                     version);
  }
}

}  // namespace

GgufFile::GgufFile(fs::path path) : GgufFile(std::make_shared<const RandomAccessFile>(std::move(path))) {}

GgufFile::GgufFile(std::shared_ptr<const ByteSource> source) : source_(std::move(source)) {
  GgufCursor cursor(*source_);
  check_gguf_version(cursor);
  const auto tensor_count = cursor.next<uint64_t>();
  const auto key_count = cursor.next<uint64_t>();
  cursor.require_within(key_count, kMostGgufKeys, "keys");
  cursor.require_within(tensor_count, kMostGgufTensors, "tensors");
  cursor.expect(key_count, 13);
  cursor.expect(tensor_count, 32);
  for (uint64_t i = 0; i < key_count; ++i) {
    const auto key = cursor.next<std::string>();
    if (!metadata_.emplace(key, read_gguf_value(cursor, key)).second) {
      reject_damaged(path(), fmt::format("key {:?} occurs twice", key.substr(0, 80)));
    }
  }
  for (uint64_t i = 0; i < tensor_count; ++i) tensors_.push_back(read_gguf_tensor(cursor));

  const auto alignment = static_cast<uint64_t>(integer("general.alignment").value_or(32));
  if (!std::has_single_bit(alignment) || alignment > (1 << 30)) {
    reject_damaged(path(), "general.alignment is not a power of two");
  }
  for (GgufTensor& tensor : tensors_) tensor.offset += round_up(cursor.position(), alignment);
}

std::vector<std::string> GgufFile::keys() const {
  std::vector<std::string> names;
  names.reserve(metadata_.size());
  for (const auto& [key, value] : metadata_) names.push_back(key);
  return names;
}

template <typename T>
const std::vector<T>& GgufFile::array(std::string_view key) const {
  static const std::vector<T> none;
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) return none;
  if (const auto* values = std::get_if<std::vector<T>>(&found->second)) return *values;
  reject_damaged(path(), fmt::format("{} has the wrong type", key));
}

template <typename T>
std::optional<T> GgufFile::single(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const std::vector<T>& values = array<T>(key);
  if (values.empty() || std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) {
    throw InputError("{}: {} is a list, which is not supported; use a model with one value for all layers",
                     path().string(), key);
  }
  return values.front();
}

std::optional<std::string> GgufFile::text(std::string_view key) const { return single<std::string>(key); }
std::optional<int64_t> GgufFile::integer(std::string_view key) const { return single<int64_t>(key); }

std::optional<double> GgufFile::number(std::string_view key) const {
  const auto found = metadata_.find(key);
  if (found != metadata_.end() && std::holds_alternative<std::vector<int64_t>>(found->second)) {
    return static_cast<double>(integer(key).value_or(0));
  }
  return single<double>(key);
}

std::optional<bool> GgufFile::flag(std::string_view key) const {
  const auto value = integer(key);
  return value ? std::optional(*value != 0) : std::nullopt;
}

const std::vector<std::string>& GgufFile::texts(std::string_view key) const {
  return array<std::string>(key);
}
const std::vector<int64_t>& GgufFile::integers(std::string_view key) const { return array<int64_t>(key); }
const std::vector<double>& GgufFile::numbers(std::string_view key) const { return array<double>(key); }

}  // namespace stridewise
