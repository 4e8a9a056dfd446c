#include "xla/hlo/proto_cursor.h"

namespace stridewise::xla {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

}  // namespace

void ProtoCursor::fail(std::string_view what) const {
  if (input_.peek() == ByteStream::kEnd) throw HloDamage("it is cut short at byte {}", input_.position());
  throw HloDamage("byte {}: {}", input_.position(), what);
}

uint64_t ProtoCursor::varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const int byte = input_.get();
    if (byte == ByteStream::kEnd) break;
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  fail("a number does not end");
}

// Consumes as much of the current field as is buffered; empty at its end.
std::string_view ProtoCursor::next_piece() {
  if (input_.position() >= field_end_) return {};
  const std::string_view piece = input_.ahead().substr(0, field_end_ - input_.position());
  if (piece.empty()) fail("a field does not end");
  input_.advance(piece.size());
  return piece;
}

bool ProtoCursor::next() {
  while (!next_piece().empty()) {
  }
  if (input_.position() == end_ || (end_ == kUnbounded && input_.peek() == ByteStream::kEnd)) return false;
  const uint64_t tag = varint();
  if (tag < 8 || tag > UINT32_MAX) fail("this is no field");
  field_ = static_cast<int>(tag >> 3);
  delimited_ = (tag & 7) == kDelimited;
  value_ = 0;
  uint64_t length = 0;
  switch (tag & 7) {
    case kVarint: value_ = varint(); break;
    case kFixed64: length = 8; break;
    case kDelimited: length = varint(); break;
    case kFixed32: length = 4; break;
    default: fail("this is no field");
  }
  if (input_.position() > end_ || length >= kUnbounded / 2 || length > end_ - input_.position()) {
    fail("a field is longer than its message");
  }
  field_end_ = input_.position() + length;
  return true;
}

int64_t ProtoCursor::integer() const {
  if (delimited_) fail("a number was expected");
  return static_cast<int64_t>(value_);
}

std::string ProtoCursor::text() {
  std::string text;
  for (std::string_view piece = next_piece(); !piece.empty(); piece = next_piece()) {
    text += piece.substr(0, kLongestHloName - text.size());
  }
  return text;
}

ProtoCursor ProtoCursor::message() {
  if (!delimited_) fail("a message was expected");
  return {input_, field_end_};
}

void ProtoCursor::add_to(ConfigDigest& digest) {
  for (std::string_view piece = next_piece(); !piece.empty(); piece = next_piece()) digest.add(piece);
}

}  // namespace stridewise::xla
