// Text to ids and back, whatever file the tokenizer came from.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace stridewise {

class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// With `add_special`, also adds what the model's files ask for, such as BOS.
  virtual std::vector<int32_t> encode(std::string_view text, bool add_special) const = 0;

  /// The bytes that a token stands for, which may be part of a character. Empty for an unused id.
  virtual std::string token_bytes(int32_t token) const = 0;

  /// Whether generation stops at this token.
  virtual bool is_end(int32_t token) const = 0;
};

/// The tokenizer in the files of `model`; with no model, the file or id in `tokenizer_path`.
std::unique_ptr<Tokenizer> open_tokenizer(const Config& config);

/// Turns generated tokens into chunks of valid UTF-8 that join to the whole text.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer);
  /// The text that this token completes.
  std::string push(int32_t token);
  /// Whatever is still held back, as U+FFFD.
  std::string finish();
};

}  // namespace stridewise
