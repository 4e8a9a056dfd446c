// Matches are found as in LZ77, by chains of the earlier places whose last few tokens have one hash.
#include <array>
#include <bit>
#include <map>

#include "base/numbers.h"
#include "engine/drafter.h"

namespace stridewise {
namespace {

constexpr std::array kHashedLengths = {8, 3, 1};
constexpr int kMostPlacesTried = 32;  // of each chain, the latest first
constexpr int kLongestCompared = 64;

// Matches of at least `length` tokens, and how often they go on in usual text.
struct MatchKind {
  int length;
  double usual_chance;
};

constexpr auto kMatchKinds =
    std::to_array<MatchKind>({{1, 0.1}, {2, 0.2}, {3, 0.35}, {4, 0.5}, {8, 0.75}, {16, 0.9}, {32, 0.95}});

size_t kind_of_match(int length) {
  return std::ranges::upper_bound(kMatchKinds, length, {}, &MatchKind::length) - kMatchKinds.begin() - 1;
}

// A place is a number of tokens from the start, and 0 stands for none.
class Context {
 public:
  explicit Context(std::span<const int32_t> prompt) {
    constexpr size_t kUsualReply = 4096;
    for (Chains& chains : chains_) chains.latest.resize(std::bit_ceil(prompt.size() + kUsualReply));
    for (const int32_t token : prompt) push(token);
    find_match();
  }

  // Every guess is scored, drafted or not, so the chances stay current at no cost.
  void append(int32_t token) {
    const bool is_hit = match_length_ > 0 && tokens_[match_end_] == token;
    if (match_length_ > 0) {
      RecentMean& hits = hits_[kind_of_match(match_length_)];
      hits.fade(0.97);
      hits.add(is_hit ? 1 : 0);
    }
    push(token);
    if (!is_hit) return find_match();
    ++match_end_;  // a longer match would have been longer before
    ++match_length_;
  }

  // Each token that is right makes the match longer.
  Chances chances(int tokens) const {
    Chances all(match_length_ > 0 ? tokens : 0);
    for (int i = 0; i < std::ssize(all); ++i) {
      const size_t kind = kind_of_match(match_length_ + i);
      all[i] = hits_[kind].value(kMatchKinds[kind].usual_chance, 3);
    }
    return all;
  }

  // Past the end, it goes on into its own beginning.
  std::vector<int32_t> draft(int tokens) const {
    std::vector<int32_t> all(tokens);
    for (size_t i = 0; i < all.size(); ++i) all[i] = tokens_[match_end_ + i % (tokens_.size() - match_end_)];
    return all;
  }

 private:
  struct Chains {
    std::vector<int> latest;         // by hash
    std::vector<int> earlier = {0};  // by place
  };

  void push(int32_t token) {
    tokens_.push_back(token);
    const int place = static_cast<int>(tokens_.size());
    for (size_t i = 0; i < chains_.size(); ++i) {
      uint64_t hash = 0;
      for (const int32_t hashed : std::span(tokens_).last(std::min(kHashedLengths[i], place)))
        hash = mix_bits(hash + hashed + 1);
      std::vector<int>& latest = chains_[i].latest;
      chains_[i].earlier.push_back(std::exchange(latest[hash & (latest.size() - 1)], place));
    }
  }

  int match_length_at(int place) const {
    const int most = std::min(place, kLongestCompared);
    int length = 0;
    while (length < most && tokens_[place - 1 - length] == tokens_[tokens_.size() - 1 - length]) ++length;
    return length;
  }

  void find_match() {
    match_length_ = 0;
    for (size_t i = 0; i < chains_.size(); ++i) {
      const std::vector<int>& earlier = chains_[i].earlier;
      for (int place = earlier.back(), tried = 0; place > 0 && tried < kMostPlacesTried;
           place = earlier[place], ++tried) {
        const int length = match_length_at(place);
        if (length <= match_length_) continue;
        match_end_ = place;
        match_length_ = length;
      }
      if (match_length_ >= kHashedLengths[i]) return;
    }
  }

  std::vector<int32_t> tokens_;
  std::array<Chains, kHashedLengths.size()> chains_;
  int match_end_ = 0;
  int match_length_ = 0;
  std::array<RecentMean, kMatchKinds.size()> hits_;
};

class LookupDrafter final : public Drafter {
 public:
  void add(uint64_t id, std::span<const int32_t> prompt) override { contexts_.try_emplace(id, prompt); }
  void append(uint64_t id, int32_t token) override { contexts_.at(id).append(token); }
  void remove(uint64_t id) override { contexts_.erase(id); }
  Chances chances(const DraftWish& wish) const override { return contexts_.at(wish.id).chances(wish.tokens); }

  Drafts draft(std::span<const DraftWish> wishes) override {
    Drafts drafts;
    for (const DraftWish& wish : wishes) drafts.tokens.push_back(contexts_.at(wish.id).draft(wish.tokens));
    return drafts;
  }

 private:
  std::map<uint64_t, Context> contexts_;
};

}  // namespace

std::unique_ptr<Drafter> make_lookup_drafter() { return std::make_unique<LookupDrafter>(); }

}  // namespace stridewise
