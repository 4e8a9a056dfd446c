// How vocabularies spell bytes: GPT-2's alphabet, SentencePiece's space mark, and `<0x0A>`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stridewise {

inline constexpr std::string_view kSpaceMark = "\u2581";

/// One printable character for each byte, as byte-level vocabularies are written.
std::string to_byte_alphabet(std::string_view bytes);

/// `<0x0A>`: the piece that a byte-fallback vocabulary has for one byte.
std::string byte_piece(uint8_t byte);

/// `from` must not be empty.
std::string replace_every(std::string_view text, std::string_view from, std::string_view to);

/// The way from a vocabulary's piece back to bytes.
struct Spelling {
  std::vector<std::pair<std::string, std::string>> replacements;
  bool byte_alphabet = false;
  bool byte_pieces = false;
};

Spelling sentencepiece_spelling();

std::string piece_bytes(const Spelling& spelling, std::string_view piece);

}  // namespace stridewise
