// A template as tokens, with its white space settled as under `trim_blocks` and `lstrip_blocks`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stridewise::jinja {

/// A `word` is a name or a sign. `{{` and `{%` are signs, and both kinds of tag close with `tag_end`.
enum class TokenKind { data, word, string, number, tag_end, end };

struct Token {
  TokenKind kind = TokenKind::end;
  std::string text;
  int line = 0;
};

class Tokens {
 public:
  explicit Tokens(std::string_view source);

  const Token& peek(size_t ahead = 0) const { return all_[std::min(next_ + ahead, all_.size() - 1)]; }
  const Token& take();
  bool at(std::string_view word, size_t ahead = 0) const {
    return peek(ahead).kind == TokenKind::word && peek(ahead).text == word;
  }
  bool at_name() const;
  bool at_tag_end() const { return peek().kind == TokenKind::tag_end; }
  /// Takes the word if it comes next.
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  void expect_tag_end();

  /// Throws InputError: something else stands where `wanted` should.
  [[noreturn]] void fail(std::string_view wanted) const;

  /// Counts levels of `kDeepestSyntax` for as long as it lives.
  class Nesting {
   public:
    explicit Nesting(Tokens& tokens) : tokens_(tokens), before_(tokens.depth_) {}
    ~Nesting() { tokens_.depth_ = before_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    void deepen() const;

   private:
    Tokens& tokens_;
    int before_;
  };

 private:
  std::vector<Token> all_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace stridewise::jinja
