// The smaller model has a scheduler and pages of its own. It runs only for sequences that want a draft, and
// first catches up with them, by a piece in each step.
#include "base/clock.h"
#include "engine/drafter.h"
#include "engine/sampling.h"
#include "engine/scheduler.h"

namespace stridewise {
namespace {

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(Executor& executor, const DraftModelSizes& sizes)
      : executor_(executor), sizes_(sizes), scheduler_(executor.limits()) {}

  void add(uint64_t id, std::span<const int32_t> prompt) override {
    std::ranges::transform(prompt, std::back_inserter(followed_[id].tokens),
                           [&](int32_t token) { return readable(token); });
  }

  void append(uint64_t id, int32_t token) override {
    Followed& sequence = followed_.at(id);
    const bool was_drafted = sequence.confirmed < std::ssize(sequence.draft);
    const bool is_hit = was_drafted && sequence.draft[sequence.confirmed++] == token;
    sequence.hits.fade(0.98);  // so a drafter that has failed is tried again now and then
    if (was_drafted) sequence.hits.add(is_hit ? 1 : 0);
    if (!is_hit) sequence.draft.clear();
    sequence.tokens.push_back(readable(token));
    if (!sequence.is_scheduled) return;
    // All of a draft but its last token has been fed, which leaves keys and values but no state.
    const bool is_computed = sequence.confirmed < std::ssize(sequence.draft) && !has_states();
    is_computed ? scheduler_.accept(id, token) : scheduler_.append(id, readable(token));
  }

  void remove(uint64_t id) override {
    const auto removed = followed_.extract(id);
    if (removed && removed.mapped().is_scheduled) scheduler_.remove(id);
  }

  Chances chances(const DraftWish& wish) const override {
    constexpr double kHopedChance = 0.8;
    const Followed& sequence = followed_.at(wish.id);
    const int64_t tokens = std::clamp<int64_t>(sizes_.longest - std::ssize(sequence.tokens), 0, wish.tokens);
    return Chances(tokens, sequence.hits.value(kHopedChance, 2));
  }

  Drafts draft(std::span<const DraftWish> wishes) override {
    schedule_only(wishes);
    const double start = now_seconds();
    const StepPlan plan = scheduler_.next_step();
    for (const PageCopy& copy : plan.copies) executor_.copy_page(copy);
    executor_.step(plan.pieces);
    std::vector<Going> going;
    for (int i = 0; i < std::ssize(plan.ids); ++i) {
      if (plan.pieces[i].wanted == 0) continue;
      const uint64_t id = plan.ids[i];
      const int wished = std::ranges::find(wishes, id, &DraftWish::id)->tokens;
      going.push_back(
          {plan.pieces[i], &followed_.at(id).draft, std::min(wished, scheduler_.draft_room(id) + 1)});
      going.back().draft->push_back(likeliest(i, 0));
    }
    int rounds = 1;
    while (extend(going)) ++rounds;

    constexpr size_t kFewTokens = 8;
    const bool kept_up = std::ranges::all_of(
        plan.pieces, [](const Piece& piece) { return piece.tokens.size() <= kFewTokens; });
    Drafts drafts = {.round_seconds = kept_up ? (now_seconds() - start) / rounds : 0};
    for (const DraftWish& wish : wishes) drafts.tokens.push_back(followed_.at(wish.id).draft);
    return drafts;
  }

  // Low enough that any model is tried, and so measured.
  double round_share() const override { return std::min(sizes_.share_of_bytes, 0.4); }

 private:
  struct Followed {
    std::vector<int32_t> tokens;
    bool is_scheduled = false;
    std::vector<int32_t> draft;  // the latest, until a token of it fails
    int confirmed = 0;           // tokens of that
    RecentMean hits;
  };

  struct Going {
    Piece first;  // what gave the draft's first token
    std::vector<int32_t>* draft;
    int wished;
  };

  bool has_states() const { return executor_.limits().pool.has_states; }
  int32_t readable(int32_t token) const { return token < sizes_.vocab ? token : 0; }
  int32_t likeliest(int piece, int index) const {
    return argmax(executor_.logits(piece, index).first(sizes_.vocab));
  }

  // The others' pages stay as prefixes, from which they can resume.
  void schedule_only(std::span<const DraftWish> wishes) {
    for (auto& [id, sequence] : followed_) {
      const bool is_wished = std::ranges::count(wishes, id, &DraftWish::id) > 0;
      if (sequence.is_scheduled && !is_wished) scheduler_.remove(id);
      if (!sequence.is_scheduled && is_wished)
        scheduler_.add(id, sequence.tokens, static_cast<int>(sequence.tokens.size()) - 1);
      sequence.is_scheduled = is_wished;
      sequence.draft.clear();
      sequence.confirmed = 0;
    }
  }

  // Adds a token to each unfinished draft, if there is one. Without their states, all drafted tokens go
  // again.
  bool extend(std::vector<Going>& going) {
    std::erase_if(going, [](const Going& one) { return std::ssize(*one.draft) == one.wished; });
    if (going.empty()) return false;
    std::vector<Piece> pieces;
    for (const auto& [first, draft, wished] : going) {
      const int kept = has_states() ? 0 : static_cast<int>(draft->size()) - 1;
      pieces.push_back({.start = first.start + static_cast<int>(first.tokens.size()) + kept,
                        .pages = first.pages,
                        .near_pages = first.near_pages,
                        .is_long = first.is_long,
                        .draft = std::span(*draft).subspan(kept)});
    }
    executor_.step(pieces);
    for (int i = 0; i < std::ssize(going); ++i)
      going[i].draft->push_back(likeliest(i, static_cast<int>(pieces[i].draft.size()) - 1));
    return true;
  }

  Executor& executor_;
  DraftModelSizes sizes_;
  Scheduler scheduler_;
  std::map<uint64_t, Followed> followed_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(Executor& executor, const DraftModelSizes& sizes) {
  return std::make_unique<ModelDrafter>(executor, sizes);
}

}  // namespace stridewise
