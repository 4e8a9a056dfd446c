#include "text/tokenizer/normalizers.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "text/tokenizer/limits.h"
#include "text/tokenizer/utf8.h"

namespace stridewise {
namespace {

std::vector<int32_t> decomposed(std::string_view text, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<int32_t> codes;
  std::array<int32_t, 32> parts{};  // the longest decomposition, that of U+FDFA, has 18
  while (!text.empty()) {
    const Character next = first_character(text);
    const auto count = utf8proc_decompose_char(next.code, parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(next.size);
  }
  return codes;
}

// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(std::vector<int32_t>& codes) {
  const auto mark_class = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if(run + 1, codes.end(), [&](int32_t code) { return mark_class(code) == 0; });
    if (end - run > 1) {
      std::stable_sort(run, end, [&](int32_t a, int32_t b) { return mark_class(a) < mark_class(b); });
    }
    run = end;
  }
}

}  // namespace

Normalizer unicode_normalizer(UnicodeForm form) {
  return [form](std::string_view text) {
    std::vector<int32_t> codes = decomposed(text, form == UnicodeForm::nfkc || form == UnicodeForm::nfkd);
    order_marks(codes);
    if (form == UnicodeForm::nfc || form == UnicodeForm::nfkc) {
      const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
    }
    std::string result;
    for (const int32_t code : codes) append_utf8(code, result);
    return result;
  };
}

Normalizer lowercase_normalizer() {
  return [](std::string_view text) {
    std::string result;
    while (!text.empty()) {
      const Character next = first_character(text);
      append_utf8(utf8proc_tolower(next.code), result);
      if (next.code == 0x130) result += "\u0307";  // the one capital that becomes two characters
      text.remove_prefix(next.size);
    }
    return result;
  };
}

Normalizer strip_normalizer(bool left, bool right) {
  return [left, right](std::string_view text) {
    if (left) text.remove_prefix(leading_space_size(text));
    if (right) text.remove_suffix(trailing_space_size(text));
    return std::string(text);
  };
}

Normalizer prepend_normalizer(std::string prefix) {
  return [prefix = std::move(prefix)](std::string_view text) {
    return text.empty() ? std::string() : prefix + std::string(text);
  };
}

Normalizer replace_normalizer(Pattern pattern, std::string replacement) {
  return [pattern = std::move(pattern), replacement = std::move(replacement)](std::string_view text) {
    std::string result;
    pattern.scan(text, [&](std::string_view part, bool matched) {
      result += matched ? std::string_view(replacement) : part;
      require_tokenizer_limit(result.size(), 4 * text.size() + 1'000'000, "bytes from one Replace step");
    });
    return result;
  };
}

}  // namespace stridewise
