#include "text/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "text/jinja/limits.h"
#include "text/jinja/methods.h"
#include "text/tokenizer/utf8.h"

namespace stridewise::jinja {
namespace {

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_name_byte(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_'; }

// Every line ends in LF, but for the last.
std::string with_plain_line_ends(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(with_plain_line_ends(source)), rest_(source_) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t tag = rest_.find('{');
      while (tag != std::string::npos && rest_.substr(tag + 1, 1).find_first_of("{%#") != 0)
        tag = rest_.find('{', tag + 1);
      read_data(tag);
      if (!rest_.empty()) read_tag();
    }
    add(TokenKind::end, "");
    return std::move(tokens_);
  }

 private:
  void add(TokenKind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    return taken;
  }

  // Up to a tag, which may take the white space before it.
  void read_data(size_t size) {
    const bool starts_line =
        rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::string_view data = take(size);
    const std::string_view sign = rest_.size() > 2 ? rest_.substr(2, 1) : "";
    const size_t last_line = data.rfind('\n') + 1;
    if (sign == "-") {
      data.remove_suffix(python_space_size(data, true));
    } else if (!rest_.empty() && rest_[1] != '{' && sign != "+" && (last_line > 0 || starts_line) &&
               python_space_size(data, true) >= data.size() - last_line) {
      data = data.substr(0, last_line);
    }
    if (!data.empty()) add(TokenKind::data, data);
  }

  bool accept_closing(std::string_view closing) {
    const char sign =
        rest_.starts_with('-') || (rest_.starts_with('+') && closing != "}}") ? rest_.front() : '\0';
    if (!rest_.substr(sign != 0 ? 1 : 0).starts_with(closing)) return false;
    take(sign != 0 ? 3 : 2);
    if (sign == '-') take(python_space_size(rest_, false));
    if (sign == 0 && closing != "}}" && rest_.starts_with('\n')) take(1);
    return true;
  }

  void read_tag() {
    const std::string_view opening = take(2);
    if (rest_.starts_with('-') || rest_.starts_with('+')) take(1);
    if (opening == "{#") {
      while (!accept_closing("#}")) {
        if (take(1).empty()) throw InputError("a comment is never closed");
      }
      return;
    }
    add(TokenKind::word, opening);
    for (int brackets = 0; take(python_space_size(rest_, false)),
             brackets > 0 || !accept_closing(opening == "{{" ? "}}" : "%}");) {
      if (rest_.empty()) throw InputError("line {}: a tag is never closed", tokens_.back().line);
      brackets += rest_.starts_with('{') ? 1 : rest_.starts_with('}') ? -1 : 0;
      read_token();
    }
    if (tokens_.back().text == "raw" && tokens_.end()[-2].text == "{%") return read_raw();
    add(TokenKind::tag_end, "the end of a tag");
  }

  void read_raw() {
    tokens_.resize(tokens_.size() - 2);
    size_t end = rest_.find("{%");
    while (end != std::string::npos &&
           !rest_.substr(std::min(rest_.find_first_not_of("-+ \t\n", end + 2), rest_.size()))
                .starts_with("endraw"))
      end = rest_.find("{%", end + 2);
    if (end == std::string::npos) throw InputError("line {}: raw is never ended", line_);
    read_data(end);
    const size_t count = tokens_.size();
    read_tag();
    tokens_.resize(count);
  }

  void read_token() {
    if (rest_.front() == '"' || rest_.front() == '\'') return read_string();
    if (is_digit(rest_.front())) {
      // After a dot, as in `a.0.1`, digits are an index.
      size_t size = std::ranges::find_if_not(rest_, is_digit) - rest_.begin();
      double number = 0;
      if (tokens_.back().text != ".")
        size = std::from_chars(rest_.begin(), rest_.end(), number).ptr - rest_.begin();
      return add(TokenKind::number, take(rest_[size - 1] == '.' ? size - 1 : size));
    }
    const size_t name = std::ranges::find_if_not(rest_, is_name_byte) - rest_.begin();
    const bool is_pair =
        std::ranges::count(std::array<std::string_view, 6>{"==", "!=", "<=", ">=", "//", "**"},
                           rest_.substr(0, 2)) > 0;
    add(TokenKind::word, take(name > 0 ? name : is_pair ? 2 : 1));
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string text;
    for (std::string_view byte = take(1); byte != quote; byte = take(1)) {
      if (byte.empty()) throw InputError("line {}: a string is never closed", tokens_.back().line);
      if (byte == "\\" && !rest_.empty()) {
        read_escape(text);
      } else {
        text += byte;
      }
    }
    add(TokenKind::string, text);
  }

  void read_escape(std::string& text) {
    const char letter = take(1).front();
    if (const size_t known = std::string_view("ntrabfv0\\'\"").find(letter); known != std::string::npos) {
      text += "\n\t\r\a\b\f\v\0\\'\""[known];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const std::string_view digits = take(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
      uint32_t code = 0;
      if (std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end() || code > 0x10FFFF)
        throw InputError("line {}: a string has a bad escape", line_);
      append_utf8(static_cast<int32_t>(code), text);
    } else if (letter != '\n') {
      text += {'\\', letter};
    }
  }

  std::string source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

Tokens::Tokens(std::string_view source) {
  if (std::ssize(source) > kLargestTemplate)
    throw InputError("it is larger than {}, the limit", bytes_text(kLargestTemplate));
  if (valid_utf8_prefix(source) < source.size()) throw InputError("it is not UTF-8");
  all_ = Lexer(source).run();
}

const Token& Tokens::take() {
  const Token& token = peek();
  ++next_;
  return token;
}

bool Tokens::at_name() const { return peek().kind == TokenKind::word && is_name_byte(peek().text.front()); }

bool Tokens::accept(std::string_view word) {
  if (!at(word)) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view word) {
  if (!accept(word)) fail(word);
}

std::string Tokens::expect_name() {
  if (!at_name()) fail("a name");
  return take().text;
}

void Tokens::expect_tag_end() {
  if (!at_tag_end()) fail("the end of a tag");
  take();
}

void Tokens::fail(std::string_view wanted) const {
  throw InputError("line {}: expected {}, and found {:.40}", peek().line, wanted,
                   peek().kind == TokenKind::end ? "the end" : peek().text);
}

void Tokens::Nesting::deepen() const {
  if (++tokens_.depth_ > kDeepestSyntax)
    throw InputError("line {}: it nests deeper than {}, the limit", tokens_.peek().line, kDeepestSyntax);
}

}  // namespace stridewise::jinja
