// Bounds on a tokenizer's files, far above any real one's. They keep a damaged file from taking gigabytes or
// hours.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace stridewise {

inline constexpr size_t kLargestSentencePieceFile = 32'000'000;  ///< its library needs many times as much
inline constexpr int64_t kTokenIdLimit = int64_t{1} << 22;
inline constexpr size_t kMostMerges = 4'000'000;
inline constexpr size_t kLongestPiece = 8192;
inline constexpr size_t kMostAddedBytes = 4'000'000;  ///< of all added tokens
inline constexpr size_t kMostTemplateTokens = 1024;
inline constexpr size_t kMostTokenizerSteps = 64;  ///< of each kind
inline constexpr size_t kLongestReplacement = 64;

/// What all steps together may make of a text of this size. Steps that each double it would never end.
constexpr size_t most_bytes_from(size_t text_size) { return 128 * text_size + 65536; }

inline void require_tokenizer_limit(size_t count, size_t most, std::string_view what) {
  if (count > most) throw InputError("the tokenizer has more than {} {}, the limit", most, what);
}

}  // namespace stridewise
