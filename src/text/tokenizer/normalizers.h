// Steps that rewrite a text before it is cut into words.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/tokenizer/pattern.h"

namespace stridewise {

using Normalizer = std::function<std::string(std::string_view)>;

enum class UnicodeForm { nfc, nfd, nfkc, nfkd };

Normalizer unicode_normalizer(UnicodeForm form);
Normalizer lowercase_normalizer();
Normalizer strip_normalizer(bool left, bool right);
/// An empty text stays empty.
Normalizer prepend_normalizer(std::string prefix);
Normalizer replace_normalizer(Pattern pattern, std::string replacement);

}  // namespace stridewise
