#include "text/tokenizer/pipeline.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "text/tokenizer/utf8.h"

namespace stridewise {
namespace {

void require_utf8(std::string_view text) {
  const size_t valid = valid_utf8_prefix(text);
  if (valid == text.size()) return;
  throw InputError(
      "the text is not UTF-8 (byte 0x{:02X} on line {}): convert it, for example with iconv -t UTF-8",
      static_cast<uint8_t>(text[valid]), std::count(text.begin(), text.begin() + valid, '\n') + 1);
}

void spend_bytes(size_t bytes, size_t& left) {
  if (bytes > left)
    throw InputError(
        "the tokenizer's steps multiply the text past their limit; check that it is the right file");
  left -= bytes;
}

class PipelineTokenizer final : public Tokenizer {
 public:
  explicit PipelineTokenizer(Pipeline pipeline) : pipeline_(std::move(pipeline)) {
    Spelling added_spelling = pipeline_.spelling;
    added_spelling.byte_alphabet = false;  // an added token is written as plain text
    size_t added_size = 0;
    for (AddedToken& token : std::exchange(pipeline_.added_tokens, {})) {
      require_tokenizer_limit(token.text.size(), kLongestPiece, "bytes in a token");
      added_bytes_.try_emplace(token.id, piece_bytes(added_spelling, token.text));
      if (token.special) {
        special_ids_.insert(token.id);
        special_tokens_.add(token);
      }
      size_t bytes_left = most_bytes_from(token.text.size());
      if (token.normalized) token.text = normalized(token.text, bytes_left);
      require_tokenizer_limit(token.text.size(), kLongestPiece, "bytes in a token");
      added_size += token.text.size() + added_bytes_[token.id].size();
      require_tokenizer_limit(added_size / 2, kMostAddedBytes, "bytes of added tokens");
      (token.normalized ? normalized_tokens_ : raw_tokens_).add(std::move(token));
    }
  }

  std::vector<int32_t> encode(std::string_view text, bool add_special) const override {
    require_utf8(text);
    Encoding encoding{.bytes_left = most_bytes_from(text.size())};
    if (add_special) encoding.ids = pipeline_.before;
    append_ids({text, true}, /*with_special=*/true, encoding);
    if (add_special) encoding.ids.insert(encoding.ids.end(), pipeline_.after.begin(), pipeline_.after.end());
    return std::move(encoding.ids);
  }

  bool is_special(int32_t token) const override { return special_ids_.contains(token); }

  std::string shielded(std::string_view text) const override {
    require_utf8(text);
    std::string result;
    for (size_t size = 0; !text.empty(); text.remove_prefix(size)) {
      size = first_character(text).size;
      result += text.substr(0, size);
      if (special_tokens_.longest_at_start(text) != nullptr) result += kShield;
    }
    return result;
  }

  std::vector<int32_t> encode_shielded(std::string_view text) const override {
    if (text.find(kShield) == std::string_view::npos) return encode(text, false);
    Encoding encoding{.bytes_left = most_bytes_from(text.size())};
    const WordSink on_text = [&](Word word) {
      std::string plain(word.text);
      std::erase(plain, kShield);
      require_utf8(plain);
      append_ids({plain, word.starts_text}, /*with_special=*/false, encoding);
    };
    special_tokens_.split({text, true}, on_text, [&](int32_t id) { encoding.ids.push_back(id); });
    return std::move(encoding.ids);
  }

  std::string token_bytes(int32_t token) const override {
    const auto added = added_bytes_.find(token);
    if (added != added_bytes_.end()) return added->second;
    return piece_bytes(pipeline_.spelling, pipeline_.vocabulary->piece(token));
  }

  bool is_end(int32_t token) const override {
    return std::ranges::find(pipeline_.end_tokens, token) != pipeline_.end_tokens.end();
  }

  std::span<const int32_t> start_tokens() const override { return pipeline_.before; }

  bool adds_leading_space() const override { return pipeline_.adds_leading_space; }

 private:
  void append_ids(Word text, bool with_special, Encoding& encoding) const {
    const auto on_token = [&](int32_t id) { encoding.ids.push_back(id); };
    const WordSink on_normalized = [&](Word word) { split_and_encode(word, 0, encoding); };
    const WordSink on_raw = [&](Word word) {
      normalized_tokens_.split({normalized(word.text, encoding.bytes_left), word.starts_text}, on_normalized,
                               on_token, with_special);
    };
    raw_tokens_.split(text, on_raw, on_token, with_special);
  }

  std::string normalized(std::string_view original, size_t& bytes_left) const {
    std::string text(original);
    for (const Normalizer& normalizer : pipeline_.normalizers) {
      text = normalizer(text);
      spend_bytes(text.size(), bytes_left);
    }
    return text;
  }

  void split_and_encode(Word word, size_t step, Encoding& encoding) const {
    spend_bytes(word.text.size(), encoding.bytes_left);
    if (step == pipeline_.splitters.size()) {
      pipeline_.vocabulary->encode(word.text, encoding);
    } else {
      const auto next_step = [&](Word part) { split_and_encode(part, step + 1, encoding); };
      pipeline_.splitters[step](word, std::cref(next_step));  // a reference spares an allocation a word
    }
  }

  Pipeline pipeline_;
  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
  AddedTokenFinder special_tokens_;  ///< of both kinds, as they are written
  std::unordered_set<int32_t> special_ids_;
  std::unordered_map<int32_t, std::string> added_bytes_;
};

}  // namespace

int32_t checked_token_id(int64_t id) {
  if (id < 0 || id >= kTokenIdLimit) throw InputError("the token id {} is out of range", id);
  return static_cast<int32_t>(id);
}

std::optional<int32_t> Pipeline::find(std::string_view text) const {
  for (const AddedToken& token : added_tokens) {
    if (token.text == text) return token.id;
  }
  return vocabulary->find(text);
}

std::unique_ptr<Tokenizer> make_tokenizer(Pipeline pipeline) {
  return std::make_unique<PipelineTokenizer>(std::move(pipeline));
}

}  // namespace stridewise
