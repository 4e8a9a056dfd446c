// Random arrivals and cancellations in tiny pools, against a model of what the pages hold.
#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <random>

#include "base/numbers.h"

namespace stridewise::testing {
namespace {

class PageModel {
 public:
  explicit PageModel(uint64_t seed) : random_(seed) {}

  void run() {
    for (int step = 0; step < 150 || !live_.empty(); ++step) {
      ASSERT_LT(step, 20'000) << "a sequence starves";
      if (step < 150 && below(3) == 0) arrive();
      if (step < 150 && !live_.empty() && below(12) == 0)
        remove(std::next(live_.begin(), below(std::ssize(live_)))->first);
      ASSERT_NO_FATAL_FAILURE(take_step());
    }
    EXPECT_EQ(scheduler_.load().pages_held, 0);
    EXPECT_EQ(scheduler_.load().near_pages_held, 0);
  }

  int64_t times_set_aside() const { return scheduler_.load().times_set_aside; }
  int64_t reused = 0;
  int64_t accepted = 0;

 private:
  struct Known {
    std::vector<int32_t> tokens;
    int next_logits;
    int longest;
  };

  int below(int64_t bound) { return static_cast<int>(random_() % bound); }

  // Two tokens make for many common prefixes.
  void arrive() {
    const int longest = 1 + below(limits_.pool.pages * size_);
    std::vector<int32_t> tokens(1 + below(longest));
    for (int32_t& token : tokens) token = below(5) / 4;
    const Known& known =
        live_[next_id_] = {tokens, below(4) == 0 ? 0 : static_cast<int>(tokens.size()) - 1, longest};
    scheduler_.add(next_id_++, tokens, known.next_logits);
  }

  void remove(uint64_t id) {
    reused += scheduler_.reused_tokens(id);
    scheduler_.remove(id);
    live_.erase(id);
  }

  // As a key does, a cell depends on all tokens up to its own.
  void visit_cells(const Piece& piece, const Known& known,
                   const std::function<void(int, uint64_t&, uint64_t)>& visit) {
    uint64_t hash = 0;
    for (int position = 0; position < piece.start + std::ssize(piece.tokens); ++position) {
      hash = mix_bits(hash + known.tokens[position]);
      visit(position, cells_.at(piece.pages[position / size_] * size_ + position % size_), hash);
    }
  }

  // A state is the last cell written, which each token reads before it writes its own. Windows read several.
  void step_near_pages(const Piece& piece, const Known& known) {
    const PoolShape& pool = limits_.pool;
    const auto cell_at = [&](int position) -> uint64_t& {
      return near_cells_.at(piece.near_pages[position / size_] * size_ +
                            (pool.has_states ? 0 : position % size_));
    };
    visit_cells(piece, known, [&](int position, uint64_t&, uint64_t hash) {
      if (pool.reach == 0 || position < piece.start - pool.reach) return;
      if (position >= piece.start) cell_at(position) = hash;
      EXPECT_EQ(cell_at(position), hash) << "at " << position;
    });
  }

  StepLimits random_limits() {
    StepLimits limits = {{1 + below(9), size_}, sequences_, sequences_ + 1 + below(8)};
    PoolShape& pool = limits.pool;
    pool.has_states = below(3) == 0;
    pool.reach = pool.has_states ? 1 : below(2) * below(9);
    if (pool.reach > 0)
      pool.near_pages = std::min(pool.pages, pool.near_pages_for(limits.step_tokens) + below(3));
    return limits;
  }

  void take_step() {
    const StepPlan plan = scheduler_.next_step();
    ASSERT_EQ(plan.ids.empty(), live_.empty());
    if (live_.empty()) return;
    ASSERT_EQ(plan.ids.front(), live_.begin()->first) << "the oldest must run";
    ASSERT_LE(plan.ids.size(), limits_.sequences);
    for (const PageCopy& copy : plan.copies) {
      std::vector<uint64_t>& cells = copy.is_near ? near_cells_ : cells_;
      std::copy_n(&cells[copy.from * size_], copy.tokens, &cells[copy.to * size_]);
    }
    size_t tokens = 0;
    std::set<int> held;
    std::map<uint64_t, Places> places;
    for (size_t i = 0; i < plan.ids.size(); ++i) {
      const Piece& piece = plan.pieces[i];
      tokens += piece.tokens.size();
      step_near_pages(piece, live_.at(plan.ids[i]));
      places[plan.ids[i]] = {{piece.pages.begin(), piece.pages.end()},
                             {piece.near_pages.begin(), piece.near_pages.end()}};
      held.insert(piece.pages.begin(), piece.pages.end());
      visit_cells(piece, live_.at(plan.ids[i]), [&](int position, uint64_t& cell, uint64_t hash) {
        cell = position >= piece.start ? hash : cell;
      });
    }
    ASSERT_LE(tokens, limits_.step_tokens);
    ASSERT_EQ(held.size(), scheduler_.load().pages_held) << "a page has leaked";
    for (size_t i = 0; i < plan.ids.size(); ++i) {
      const Piece& piece = plan.pieces[i];
      Known& known = live_.at(plan.ids[i]);
      int wrong = 0;
      visit_cells(piece, known, [&](int, uint64_t& cell, uint64_t hash) { wrong += cell != hash ? 1 : 0; });
      ASSERT_EQ(wrong, 0);
      if (piece.wanted == 0) continue;
      ASSERT_EQ(known.next_logits += piece.wanted, piece.start + piece.tokens.size());
    }
    for (const uint64_t id : plan.ids) {
      Known& known = live_.at(id);
      if (known.next_logits == known.longest) {
        remove(id);
      } else if (known.next_logits == std::ssize(known.tokens)) {
        check_draft(id, known, places.at(id));
        scheduler_.append(id, known.tokens.emplace_back(below(5) / 4));
      }
    }
  }

  struct Places {
    std::vector<int> pages;
    std::vector<int> near_pages;
  };

  // The rest of the room is spoilt, as by rejected tokens.
  void check_draft(uint64_t id, Known& known, const Places& places) {
    const int start = known.next_logits;
    const int room = std::min(scheduler_.draft_room(id), known.longest - start - 1);
    for (int position = start; position < start + room; ++position)
      cells_.at(places.pages.at(position / size_) * size_ + position % size_) = 0;
    for (int left = below(room + 1); left > 0; --left, ++accepted) {
      scheduler_.accept(id, known.tokens.emplace_back(below(5) / 4));
      const Piece piece = {std::span(known.tokens).last(1), known.next_logits++, places.pages, 1,
                           places.near_pages};
      step_near_pages(piece, known);
      visit_cells(piece, known, [&](int position, uint64_t& cell, uint64_t hash) {
        cell = position == piece.start ? hash : cell;
      });
    }
  }

  std::mt19937_64 random_;
  int size_ = 1 + below(5);
  int sequences_ = 1 + below(5);
  StepLimits limits_ = random_limits();
  Scheduler scheduler_{limits_};
  std::vector<uint64_t> cells_ = std::vector<uint64_t>(limits_.pool.pages * size_);
  std::vector<uint64_t> near_cells_ = std::vector<uint64_t>(limits_.pool.near_pages * size_);
  std::map<uint64_t, Known> live_;
  uint64_t next_id_ = 0;
};

TEST(Scheduler, EverySequenceSeesItsOwnPastAndEndsAndNoPageLeaks) {
  int64_t set_aside = 0;
  int64_t reused = 0;
  int64_t accepted = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    PageModel model(seed);
    ASSERT_NO_FATAL_FAILURE(model.run()) << "seed " << seed;
    set_aside += model.times_set_aside();
    reused += model.reused;
    accepted += model.accepted;
  }
  EXPECT_GT(set_aside, 100);
  EXPECT_GT(reused, 1000);
  EXPECT_GT(accepted, 1000);
}

TEST(Scheduler, DropsThePrefixThatWasUnusedForLongestAndSetsNothingAsideForIt) {
  Scheduler scheduler({{4, 2}, 1, 8});
  uint64_t id = 0;
  const auto reused_by = [&](const std::vector<int32_t>& tokens) {
    scheduler.add(++id, tokens, static_cast<int>(tokens.size()) - 1);
    scheduler.next_step();
    const int reused = scheduler.reused_tokens(id);
    scheduler.remove(id);
    return reused;
  };
  reused_by({1, 1, 1});
  reused_by({2, 2, 2});
  EXPECT_EQ(reused_by({1, 1, 1, 1}), 3);
  reused_by({3, 3, 3});
  EXPECT_EQ(reused_by({1, 1, 1, 1}), 3);
  EXPECT_EQ(reused_by({2, 2, 2}), 0);
  EXPECT_EQ(scheduler.load().times_set_aside, 0);
}

TEST(Scheduler, KeepsStatesWherePromptsEndAndBranchRatherThanThosePassedOnTheWay) {
  Scheduler scheduler(
      {{.pages = 200, .page_tokens = 32, .near_pages = 12, .reach = 1, .has_states = true}, 1, 32});
  uint64_t id = 0;
  // `shared` tokens that are all 1, then `own` of a new kind.
  const auto reused_by = [&](int shared, int own) {
    std::vector<int32_t> tokens(shared, 1);
    tokens.resize(shared + own, static_cast<int32_t>(++id + 1));
    scheduler.add(id, tokens, shared + own - 1);
    while (scheduler.next_step().pieces.at(0).wanted == 0) continue;
    const int reused = scheduler.reused_tokens(id);
    scheduler.remove(id);
    return reused;
  };
  reused_by(660, 0);
  reused_by(0, 660);
  EXPECT_EQ(reused_by(650, 660), 640);
  EXPECT_EQ(reused_by(100, 660), 0);
  EXPECT_EQ(reused_by(100, 660), 96);
}

}  // namespace
}  // namespace stridewise::testing
