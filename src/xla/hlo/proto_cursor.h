// Protobuf's wire format, read as it streams by: libraries want a whole message in memory.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "xla/hlo/scan.h"

namespace stridewise::xla {

/// One message. Each `next` moves to a field, and skips whatever was not read of the one before. Every method
/// throws HloDamage at bytes that break the format.
class ProtoCursor {
 public:
  /// A message that lasts until the input ends.
  explicit ProtoCursor(ByteStream& input) : ProtoCursor(input, kUnbounded) {}

  bool next();
  int field() const { return field_; }

  int64_t integer() const;
  /// Only the start of a very long string.
  std::string text();
  ProtoCursor message();
  void add_to(ConfigDigest& digest);

  /// Calls `take` with each value of a repeated integer field, packed or not.
  template <typename Take>
  void each_integer(Take take) {
    if (!delimited_) return take(integer());
    while (input_.position() < field_end_) take(static_cast<int64_t>(varint()));
  }

  [[noreturn]] void fail(std::string_view what) const;

 private:
  static constexpr uint64_t kUnbounded = std::numeric_limits<uint64_t>::max();

  ProtoCursor(ByteStream& input, uint64_t end) : input_(input), end_(end) {}
  uint64_t varint();
  std::string_view next_piece();

  ByteStream& input_;
  uint64_t end_;
  int field_ = 0;
  bool delimited_ = false;
  uint64_t value_ = 0;
  uint64_t field_end_ = 0;
};

}  // namespace stridewise::xla
