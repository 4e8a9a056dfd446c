#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/merge_queue.h"
#include "text/tokenizer/utf8.h"

namespace stridewise {
namespace {

struct Merge {
  int32_t rank = kNeverMerged;
  int32_t result = 0;
};

// A token in a linked list over a stretch of text.
struct Symbol {
  int32_t id = 0;
  int32_t begin = 0;  ///< in bytes
  int32_t size = 0;   ///< 0 for a fallback token, which is not spelled like its text
  int32_t previous = -1;
  int32_t next = -1;
  Merge with_next;
};

uint64_t pair_key(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) * kTokenIdLimit + static_cast<uint64_t>(right);
}

size_t byte_pair(std::string_view text, size_t second) {
  return size_t{256} * static_cast<uint8_t>(text[second - 1]) + static_cast<uint8_t>(text[second]);
}

class Bpe final : public Vocabulary {
 public:
  explicit Bpe(BpeData data) : data_(std::move(data)) {
    ids_.reserve(data_.pieces.size());
    for (int32_t id = 0; id < std::ssize(data_.pieces); ++id) {
      const std::string& text = data_.pieces[id];
      require_tokenizer_limit(text.size(), kLongestPiece, "bytes in a token");
      if (!text.empty()) ids_.try_emplace(text, id);
      for (size_t i = 1; i < text.size(); ++i) neighbours_.set(byte_pair(text, i));
    }
    if (ids_.empty()) throw InputError("the vocabulary is empty");
    for (int byte = 0; byte < 256 && data_.byte_fallback; ++byte) byte_ids_[byte] = find(byte_piece(byte));
    index_merges(std::exchange(data_.merges, {}));
  }

  std::optional<int32_t> find(std::string_view text) const override {
    const auto found = ids_.find(text);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  std::string_view piece(int32_t id) const override {
    return id >= 0 && id < std::ssize(data_.pieces) ? data_.pieces[id] : std::string_view();
  }

  // No merge joins two characters that are neighbours in no piece. Cutting there keeps the stretches short,
  // and often met before, even where the whole text is one word.
  void encode(std::string_view word, Encoding& encoding) const override {
    if (const auto id = data_.whole_words_first ? find(word) : std::nullopt) {
      encoding.ids.push_back(*id);
      return;
    }
    const size_t first_id = encoding.ids.size();
    size_t begin = 0;
    for (size_t end = 0; end < word.size();) {
      end += first_character(word.substr(end)).size;
      if (end < word.size() && neighbours_[byte_pair(word, end)]) continue;
      encode_stretch(word.substr(begin, end - begin), encoding, first_id);
      begin = end;
    }
  }

 private:
  void index_merges(const std::vector<MergeRule>& rules) {
    merges_.reserve(rules.size());
    int32_t rank = 0;
    for (const MergeRule& rule : rules) {
      const std::string_view joined = rule.joined;
      const auto id_of = [&](std::string_view text) {
        if (const auto id = find(text)) return *id;
        throw InputError("merge {} needs `{}`, which is not in the vocabulary", rank + 1, text);
      };
      const int32_t left = id_of(joined.substr(0, rule.left_size));
      const int32_t right = id_of(joined.substr(rule.left_size));
      merges_[pair_key(left, right)] = {rank, id_of(joined)};
      ++rank;
    }
  }

  void encode_stretch(std::string_view text, Encoding& encoding, size_t first_id_of_word) const {
    constexpr size_t kLongestRemembered = 256;
    constexpr size_t kMostRemembered = 1 << 17;
    std::vector<int32_t>& ids = encoding.ids;
    std::string key(text.size() <= kLongestRemembered ? text : "");
    if (const auto seen = encoding.seen.find(key); seen != encoding.seen.end()) {
      const auto [start, count] = seen->second;
      for (size_t i = start; i < start + count; ++i) ids.push_back(ids[i]);
      return;
    }

    const size_t start = ids.size();
    bool remember = !key.empty() && encoding.seen.size() < kMostRemembered;
    std::vector<Symbol> symbols = first_symbols(text);
    merge_all(text, symbols);
    for (int32_t at = symbols.empty() ? -1 : 0; at >= 0; at = symbols[at].next) {
      const int32_t id = symbols[at].id;
      const bool fusable = data_.fuse_unknown && id == data_.unknown && symbols[at].size == 0;
      if (fusable) remember = false;  // the result depends on what came before
      if (!fusable || ids.size() == first_id_of_word || ids.back() != id) ids.push_back(id);
    }
    if (remember) encoding.seen.try_emplace(std::move(key), start, ids.size() - start);
  }

  std::vector<Symbol> first_symbols(std::string_view text) const {
    if (text.size() > std::numeric_limits<int32_t>::max()) {
      throw InputError("the text has a word of {} bytes: cut it into parts under 2 GB", text.size());
    }
    std::vector<Symbol> symbols;
    symbols.reserve(text.size());
    const auto append = [&](int32_t id, size_t begin, size_t size) {
      const auto position = static_cast<int32_t>(symbols.size());
      if (position > 0) symbols.back().next = position;
      symbols.push_back({id, static_cast<int32_t>(begin), static_cast<int32_t>(size), position - 1});
    };
    const auto byte_id = [&](char byte) { return byte_ids_[static_cast<uint8_t>(byte)]; };
    for (size_t at = 0; at < text.size();) {
      const std::string_view character = text.substr(at, first_character(text.substr(at)).size);
      if (const auto id = find(character)) {
        append(*id, at, character.size());
      } else if (std::ranges::all_of(character, [&](char byte) { return byte_id(byte).has_value(); })) {
        for (const char byte : character) append(*byte_id(byte), at, 0);
      } else if (data_.unknown) {
        append(*data_.unknown, at, 0);
      }
      at += character.size();
    }
    return symbols;
  }

  Merge merge_of(std::string_view text, const Symbol& left, const Symbol& right) const {
    if (data_.ranks.empty()) {
      const auto found = merges_.find(pair_key(left.id, right.id));
      return found == merges_.end() ? Merge{} : found->second;
    }
    if (left.size == 0 || right.size == 0) return {};
    const auto id = find(text.substr(left.begin, right.begin + right.size - left.begin));
    return id ? Merge{data_.ranks[*id], *id} : Merge{};
  }

  void merge_all(std::string_view text, std::vector<Symbol>& symbols) const {
    MergeQueue queue;
    const auto look_right = [&](int32_t at) {
      Symbol& symbol = symbols[at];
      symbol.with_next = symbol.next < 0 ? Merge{} : merge_of(text, symbol, symbols[symbol.next]);
      if (symbol.with_next.rank != kNeverMerged) queue.push({symbol.with_next.rank, at});
    };
    for (int32_t at = 0; at < std::ssize(symbols); ++at) look_right(at);
    while (!queue.empty()) {
      const auto [rank, at] = queue.pop();
      Symbol& left = symbols[at];
      if (left.with_next.rank != rank) continue;  // one of the pair has merged since
      Symbol& right = symbols[left.next];
      left.id = left.with_next.result;
      left.size = right.begin + right.size - left.begin;
      left.next = right.next;
      right.with_next = {};
      if (left.next >= 0) symbols[left.next].previous = at;
      look_right(at);
      if (left.previous >= 0) look_right(left.previous);
    }
  }

  BpeData data_;
  std::unordered_map<std::string_view, int32_t> ids_;  ///< views of `data_.pieces`
  std::unordered_map<uint64_t, Merge> merges_;
  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::bitset<1 << 16> neighbours_;  ///< the pairs of bytes that stand side by side in some piece
};

}  // namespace

MergeRule parse_merge_rule(std::string_view line) {
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos)
    throw InputError("the merge `{:.40}` is not two pieces and a space", line);
  return {std::string(line).erase(space, 1), space};
}

void BpeData::add_merge(MergeRule rule) {
  require_tokenizer_limit(merges.size() + 1, kMostMerges, "merges");
  merges.push_back(std::move(rule));
}

void BpeData::set_piece(int64_t id, std::string piece) {
  if (checked_token_id(id) >= std::ssize(pieces)) pieces.resize(id + 1);
  pieces[id] = std::move(piece);
}

std::unique_ptr<Vocabulary> make_bpe(BpeData data) { return std::make_unique<Bpe>(std::move(data)); }

}  // namespace stridewise
