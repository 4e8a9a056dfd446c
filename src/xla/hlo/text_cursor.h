// The tokens of HLO text. Every method throws HloDamage at something unexpected.
#pragma once

#include <string>
#include <string_view>

#include "xla/hlo/scan.h"

namespace stridewise::xla {

class TextCursor {
 public:
  explicit TextCursor(ByteStream& input) : input_(input) {}

  /// The next character after spaces, line ends and comments.
  int peek();
  /// The very next character.
  int adjacent() { return input_.peek(); }
  bool take(char c);
  void expect(char c);
  /// Whether the next token is this word. Consumes nothing.
  bool at_word(std::string_view word);

  /// A name, keyword or number, without a leading `%`. Valid until the next call.
  const std::string& word();
  /// A string in double quotes, unescaped.
  std::string quoted();

  /// The shape whose element type has just been read.
  void array_shape(HloShape& shape);
  /// An array or a tuple.
  void shape(HloShape& shape);

  /// Skips a string or a pair of brackets with all in it.
  void skip_group(ConfigDigest* digest = nullptr);
  /// Skips an attribute's value: up to a comma, a line end or a closing bracket; or a space, if `spaced`.
  void skip_value(ConfigDigest* digest = nullptr, bool spaced = false);
  /// The start of what is left of the buffer, for values that are short.
  std::string_view preview();
  void skip_line();

  [[noreturn]] void fail(std::string_view expected);

 private:
  bool skip_comment();
  void skip_string(ConfigDigest* digest);
  void consume(std::string_view piece, ConfigDigest* digest);
  void integers(std::vector<int64_t>& values);
  void layout(HloShape& shape);
  void nested_shape(HloShape& shape, int depth);

  ByteStream& input_;
  std::string word_;
  int shape_parts_ = 0;
};

}  // namespace stridewise::xla
