#include "text/tokenizer/added_tokens.h"

#include <utility>

#include "text/tokenizer/utf8.h"

namespace stridewise {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

}  // namespace

void AddedTokenFinder::add(AddedToken token) {
  // Part of a character could match inside a text's character and leave invalid text on both sides.
  if (token.text.empty() || valid_utf8_prefix(token.text) < token.text.size()) return;
  size_t node = 0;
  for (const char byte : token.text) {
    const auto [child, is_new] =
        children_.try_emplace(256 * node + static_cast<uint8_t>(byte), token_at_.size());
    if (is_new) token_at_.push_back(-1);
    node = child->second;
  }
  if (token_at_[node] >= 0) return;
  token_at_[node] = static_cast<int>(tokens_.size());
  first_bytes_.set(static_cast<uint8_t>(token.text[0]));
  tokens_.push_back(std::move(token));
}

const AddedToken* AddedTokenFinder::longest_at_start(std::string_view text, bool with_special) const {
  if (!first_bytes_[static_cast<uint8_t>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  size_t node = 0;
  for (const char byte : text) {
    const auto child = children_.find(256 * node + static_cast<uint8_t>(byte));
    if (child == children_.end()) break;
    node = child->second;
    if (token_at_[node] >= 0 && (with_special || !tokens_[token_at_[node]].special))
      longest = &tokens_[token_at_[node]];
  }
  return longest;
}

void AddedTokenFinder::split(Word word, const WordSink& on_text, const std::function<void(int32_t)>& on_token,
                             bool with_special) const {
  const std::string_view text = word.text;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_at_start(text.substr(at), with_special);
    const size_t start = at;
    at += token == nullptr ? 1 : token->text.size();
    if (token == nullptr || (token->single_word && touches_word(text.substr(0, start), text.substr(at))))
      continue;

    std::string_view before = text.substr(done, start - done);
    if (token->lstrip) before.remove_suffix(trailing_space_size(before));
    if (!before.empty()) on_text(word.slice(before));
    on_token(token->id);
    if (token->rstrip) at += leading_space_size(text.substr(at));
    done = at;
  }
  if (done < text.size()) on_text(word.slice(text.substr(done)));
}

}  // namespace stridewise
