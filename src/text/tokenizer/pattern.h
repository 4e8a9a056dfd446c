// The regular expressions of tokenizer files, run by PCRE2.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace stridewise {

class Pattern {
 public:
  /// In Oniguruma's dialect, which tokenizer.json uses.
  static Pattern regex(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// Visits each match and each stretch between matches, in order. `text` must be valid UTF-8.
  void scan(std::string_view text,
            const std::function<void(std::string_view part, bool matched)>& visit) const;

 private:
  Pattern(std::string_view expression, bool is_literal);

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace stridewise
