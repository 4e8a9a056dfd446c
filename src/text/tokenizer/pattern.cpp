#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include "base/error.h"
#include "text/tokenizer/utf8.h"

namespace stridewise {
namespace {

std::string pcre_message(int code) {
  std::array<char, 256> message{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

std::string escape_for_pcre(std::string_view escape, bool in_class) {
  // PCRE2's own \s also matches U+180E, which Unicode no longer counts as white space.
  constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";
  if (escape == "\\s") return in_class ? std::string(kSpaces) : fmt::format("[{}]", kSpaces);
  if (escape == "\\S" && !in_class) return fmt::format("[^{}]", kSpaces);
  return std::string(escape);
}

// Oniguruma nests character classes, where PCRE2 would read the inner bracket as a character.
std::string pcre_dialect(std::string_view expression) {
  std::string result;
  int depth = 0;
  for (size_t i = 0; i < expression.size(); ++i) {
    const std::string_view pair = expression.substr(i, 2);
    if (depth > 0 && (pair == "&&" || pair == "[^" || pair == "[:")) {
      throw InputError("`{}` inside a character class is not supported, in the pattern {}", pair, expression);
    }
    if (pair[0] == '\\') {
      result += escape_for_pcre(pair, depth > 0);
      ++i;
    } else if (pair[0] == '[') {
      if (++depth == 1) result += '[';
    } else if (pair[0] == ']' && depth > 0) {
      if (--depth == 0) result += ']';
    } else {
      result += pair[0];
    }
  }
  return result;
}

// A run of ten million spaces takes linear time but passes PCRE2's default limits, so they grow with the
// text.
pcre2_match_context* matching_limits(size_t text_size) {
  constexpr size_t kMostHeapKibibytes = 256 << 10;
  thread_local const std::shared_ptr<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                                                  pcre2_match_context_free);
  const auto steps = static_cast<uint32_t>(
      std::min<size_t>(100'000 + 100 * text_size, std::numeric_limits<uint32_t>::max()));
  pcre2_set_match_limit(context.get(), steps);
  pcre2_set_depth_limit(context.get(), steps);
  pcre2_set_heap_limit(context.get(), kMostHeapKibibytes);
  return context.get();
}

bool find_match(const pcre2_code* code, std::string_view text, size_t from, pcre2_match_data* match) {
  // Without NO_UTF_CHECK every call validates the rest of the text, which makes a scan quadratic.
  const auto run = [&](uint32_t options) {
    return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       PCRE2_NO_UTF_CHECK | options, match, matching_limits(text.size()));
  };
  int status = run(0);
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = run(PCRE2_NO_JIT);  // the interpreter uses the heap
  if (status < 0 && status != PCRE2_ERROR_NOMATCH) {
    throw InputError(
        "the tokenizer's pattern is past its limit on this text ({}); cut the "
        "text",
        pcre_message(status));
  }
  return status >= 0;
}

}  // namespace

Pattern Pattern::regex(std::string_view expression) { return {expression, false}; }

Pattern Pattern::literal(std::string_view text) { return {text, true}; }

Pattern::Pattern(std::string_view expression, bool is_literal) {
  const std::string source = is_literal ? std::string(expression) : pcre_dialect(expression);
  const uint32_t options = is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF | options,
                            &status, &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw InputError("the pattern {} does not compile ({})", expression, pcre_message(status));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where there is no JIT, the interpreter runs
}

void Pattern::scan(std::string_view text, const std::function<void(std::string_view, bool)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  size_t visited = 0;
  for (size_t from = 0; from < text.size() && find_match(code_.get(), text, from, match.get());) {
    const size_t begin = bounds[0];
    const size_t end = bounds[1];
    if (begin > visited) visit(text.substr(visited, begin - visited), false);
    visit(text.substr(begin, end - begin), true);
    from = visited = end;
    if (begin == end && end < text.size()) from += first_character(text.substr(end)).size;
  }
  if (visited < text.size()) visit(text.substr(visited), false);
}

}  // namespace stridewise
