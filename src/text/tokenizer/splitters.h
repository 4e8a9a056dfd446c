// Pre-tokenizers: steps that cut a text into the words within which tokens are merged.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/tokenizer/pattern.h"

namespace stridewise {

/// A stretch of a text; never empty.
struct Word {
  std::string_view text;
  bool starts_text = false;

  /// `part` must lie within `text`.
  Word slice(std::string_view part) const { return {part, starts_text && part.data() == text.data()}; }
};

using WordSink = std::function<void(Word)>;
using Splitter = std::function<void(Word, const WordSink&)>;

/// What becomes of a pattern's matches.
enum class Matches { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Splitter pattern_splitter(Pattern pattern, Matches matches = Matches::isolated, bool invert = false);

/// Puts `prefix` before words that lack it: all of them, or only the one that starts the text.
Splitter prefix_splitter(std::string prefix, bool only_at_start);

/// Rewrites each word and cuts nothing.
Splitter rewriting_splitter(std::function<std::string(std::string_view)> rewrite);

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

}  // namespace stridewise
