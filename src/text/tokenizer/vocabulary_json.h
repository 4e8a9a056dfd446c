// Parsing a JSON file that holds a vocabulary, without a JSON value for each of its entries.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "text/tokenizer/bpe.h"

namespace stridewise {

/// Returns the document, but for the entries of `model.vocab` and `model.merges`, which go to `vocabulary`.
nlohmann::json parse_tokenizer_json(std::string_view text, BpeData& vocabulary);

/// A document that is one object from pieces to ids.
void parse_vocab_json(std::string_view text, BpeData& vocabulary);

}  // namespace stridewise
