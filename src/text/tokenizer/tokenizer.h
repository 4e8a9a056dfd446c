// Text to ids and back, whatever file the tokenizer came from.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace stridewise {

/// A byte that is in no UTF-8 text. `Tokenizer::shielded` puts it inside a special token's spelling.
inline constexpr char kShield = '\xFF';

class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// With `add_special`, also adds what the model's files ask for, such as BOS.
  /// Text that is not UTF-8 is an InputError.
  virtual std::vector<int32_t> encode(std::string_view text, bool add_special) const = 0;

  /// The bytes that a token stands for, which may be part of a character. Empty for an unused id.
  virtual std::string token_bytes(int32_t token) const = 0;

  /// Whether generation stops at this token.
  virtual bool is_end(int32_t token) const = 0;

  /// Whether the token steers the model, as `<|im_end|>` does, and is no part of a text.
  virtual bool is_special(int32_t /*token*/) const { return false; }

  /// Marks the spellings of special tokens in someone's text, so that they stay text wherever it is put.
  virtual std::string shielded(std::string_view text) const { return std::string(text); }

  /// `encode` without `add_special`, for a text with such parts.
  virtual std::vector<int32_t> encode_shielded(std::string_view text) const { return encode(text, false); }

  /// What `add_special` puts before a text: BOS, or nothing.
  virtual std::span<const int32_t> start_tokens() const { return {}; }

  /// Whether `encode` puts a space before a text, which decoding the whole text takes off again.
  virtual bool adds_leading_space() const { return false; }
};

/// The tokenizer in the files of `model`; with no model, or one that has none, that of `tokenizer_path`.
std::unique_ptr<Tokenizer> open_tokenizer(const Config& config);

/// Turns tokens into chunks of valid UTF-8 that join to the whole text.
class TextStream {
 public:
  /// A continuation keeps the space before its first word.
  enum class Start { continuation, whole_text };

  explicit TextStream(const Tokenizer& tokenizer, Start start = Start::continuation);
  /// The text that this token completes.
  std::string push(int32_t token);
  /// Whatever is still held back, as U+FFFD.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool drop_space_;
  std::string held_;  ///< the first bytes of an unfinished character
};

/// The inverse of `encode` without `add_special`, up to what the tokenizer normalizes away.
std::string decode_text(const Tokenizer& tokenizer, std::span<const int32_t> tokens,
                        TextStream::Start start = TextStream::Start::whole_text);

}  // namespace stridewise
