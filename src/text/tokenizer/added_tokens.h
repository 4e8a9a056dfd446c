// Tokens that are found in a text as they are written, such as `<|im_end|>`.
#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/splitters.h"

namespace stridewise {

struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool lstrip = false;       ///< takes in the white space before it
  bool rstrip = false;       ///< and after it
  bool single_word = false;  ///< not found inside a word
  bool normalized = false;   ///< looked for after the normalizers have run
  bool special = true;       ///< steers the model, and is no part of a text
};

class AddedTokenFinder {
 public:
  /// Of two tokens with the same text, the first is found.
  void add(AddedToken token);

  /// Takes the leftmost, then the longest, token each time; what lies between tokens goes to `on_text`.
  void split(Word word, const WordSink& on_text, const std::function<void(int32_t)>& on_token,
             bool with_special = true) const;

  /// Null if no token starts there. `text` must not be empty.
  const AddedToken* longest_at_start(std::string_view text, bool with_special = true) const;

 private:
  std::vector<AddedToken> tokens_;
  // A trie over the tokens' bytes, with node 0 as its root.
  std::unordered_map<size_t, size_t> children_;  ///< by 256 * node + byte
  std::vector<int> token_at_ = {-1};             ///< by node: the token that ends there, or -1
  std::bitset<256> first_bytes_;
};

}  // namespace stridewise
