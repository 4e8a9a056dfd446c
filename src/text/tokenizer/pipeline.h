// Every kind of tokenizer file is read into one pipeline:
// added tokens, normalizers, normalized added tokens, splitters, and a vocabulary for each word.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/limits.h"
#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/splitters.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

/// Checks an id that came from a file.
int32_t checked_token_id(int64_t id);

/// One text on its way to ids.
struct Encoding {
  std::vector<int32_t> ids;
  size_t bytes_left = 0;  ///< that the steps may still give out
  /// Where in `ids`, and how long, the result is for stretches of text met before.
  std::unordered_map<std::string, std::pair<size_t, size_t>> seen;
};

class Vocabulary {
 public:
  virtual ~Vocabulary() = default;

  /// Appends the ids of one word.
  virtual void encode(std::string_view word, Encoding& encoding) const = 0;
  virtual std::optional<int32_t> find(std::string_view piece) const = 0;
  /// Empty for an unused id.
  virtual std::string_view piece(int32_t id) const = 0;
};

struct Pipeline {
  std::vector<AddedToken> added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<Splitter> splitters;
  std::unique_ptr<Vocabulary> vocabulary;

  Spelling spelling;
  bool adds_leading_space = false;
  /// The step that puts it there, which tokenizer_config.json can overrule.
  std::optional<size_t> space_normalizer;
  std::optional<size_t> space_splitter;

  std::vector<int32_t> before;  ///< put around a text by `add_special`
  std::vector<int32_t> after;
  /// Set for a bare SentencePiece or tiktoken file, which names a BOS and does not say whether to add it.
  std::optional<int32_t> undecided_bos;
  std::vector<int32_t> end_tokens;

  /// The id of an added token or of a piece.
  std::optional<int32_t> find(std::string_view text) const;
};

std::unique_ptr<Tokenizer> make_tokenizer(Pipeline pipeline);

}  // namespace stridewise
