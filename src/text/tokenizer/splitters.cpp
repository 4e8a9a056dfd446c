#include "text/tokenizer/splitters.h"

#include <utility>

namespace stridewise {
namespace {

bool stay_together(Matches matches, bool left_matched, bool right_matched) {
  switch (matches) {
    case Matches::merged_with_previous: return !left_matched && right_matched;
    case Matches::merged_with_next: return left_matched && !right_matched;
    case Matches::contiguous: return left_matched == right_matched;
    default: return false;
  }
}

}  // namespace

Splitter pattern_splitter(Pattern pattern, Matches matches, bool invert) {
  return [pattern = std::move(pattern), matches, invert](Word word, const WordSink& sink) {
    std::string_view open = word.text.substr(0, 0);  // the word that is being gathered
    bool last_matched = false;
    const auto close = [&] {
      if (!open.empty() && !(matches == Matches::removed && last_matched)) sink(word.slice(open));
    };
    pattern.scan(word.text, [&](std::string_view part, bool found) {
      const bool matched = found != invert;
      if (stay_together(matches, last_matched, matched)) {
        open = {open.data(), open.size() + part.size()};
      } else {
        close();
        open = part;
      }
      last_matched = matched;
    });
    close();
  };
}

Splitter prefix_splitter(std::string prefix, bool only_at_start) {
  return [prefix = std::move(prefix), only_at_start](Word word, const WordSink& sink) {
    if (word.text.starts_with(prefix) || (only_at_start && !word.starts_text)) {
      sink(word);
    } else {
      sink({prefix + std::string(word.text), word.starts_text});
    }
  };
}

Splitter rewriting_splitter(std::function<std::string(std::string_view)> rewrite) {
  return [rewrite = std::move(rewrite)](Word word, const WordSink& sink) {
    sink({rewrite(word.text), word.starts_text});
  };
}

}  // namespace stridewise
