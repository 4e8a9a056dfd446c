#include "text/tokenizer/spelling.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <optional>

#include "text/tokenizer/limits.h"
#include "text/tokenizer/utf8.h"

namespace stridewise {
namespace {

// Printable Latin-1 bytes stand for themselves; the other 68 take the codes from 256 up, in order.
struct ByteAlphabet {
  std::array<int, 256> code_of{};
  std::array<int, 256 + 68> byte_of{};  ///< -1 for a code that is not used
};

constexpr ByteAlphabet kByteAlphabet = [] {
  ByteAlphabet alphabet;
  alphabet.byte_of.fill(-1);
  int spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.code_of[byte] = printable ? byte : spare++;
    alphabet.byte_of[alphabet.code_of[byte]] = byte;
  }
  return alphabet;
}();

std::optional<std::string> from_byte_alphabet(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.code >= std::ssize(kByteAlphabet.byte_of) || kByteAlphabet.byte_of[next.code] < 0) return {};
    bytes += static_cast<char>(kByteAlphabet.byte_of[next.code]);
    text.remove_prefix(next.size);
  }
  return bytes;
}

std::optional<std::string> from_byte_piece(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return {};
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return {};
  return std::string(1, static_cast<char>(byte));
}

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) append_utf8(kByteAlphabet.code_of[static_cast<uint8_t>(byte)], text);
  return text;
}

std::string byte_piece(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::string replace_every(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  result.append(text);
  return result;
}

Spelling sentencepiece_spelling() {
  return {.replacements = {{std::string(kSpaceMark), " "}}, .byte_pieces = true};
}

std::string piece_bytes(const Spelling& spelling, std::string_view piece) {
  std::string text(piece);
  for (const auto& [from, to] : spelling.replacements) {
    text = replace_every(text, from, to);
    require_tokenizer_limit(text.size(), kLongestPiece, "bytes in a token");
  }
  if (spelling.byte_alphabet) return from_byte_alphabet(text).value_or(text);
  if (spelling.byte_pieces) return from_byte_piece(text).value_or(text);
  return text;
}

}  // namespace stridewise
