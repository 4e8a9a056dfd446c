// Deciding each step. It has no clock, thread or model, so its plans follow from its calls alone.
#pragma once

#include <deque>
#include <map>

#include "engine/page_pool.h"

namespace stridewise {

struct StepPlan {
  std::vector<PageCopy> copies;  ///< to make first, in this order
  std::vector<Piece> pieces;     ///< valid until the scheduler's next change
  std::vector<uint64_t> ids;     ///< by piece
};

struct SchedulerLoad {
  int running = 0;
  int waiting = 0;
  int pages_held = 0;
  int pages_cached = 0;
  int64_t times_set_aside = 0;
  int near_pages_held = 0;
};

/// First come, first served. Each running sequence gets a token in every step, and prompts share the rest of
/// it. When pages run out, unused prefixes are dropped, and then the youngest sequence is set aside, to be
/// computed again. So the oldest always goes on, and none starves.
class Scheduler {
 public:
  explicit Scheduler(const StepLimits& limits) : limits_(limits), pool_(limits.pool) {}

  /// Logits will be given once for each position from `first_logits` on. At its longest the sequence must fit
  /// the pool.
  void add(uint64_t id, std::vector<int32_t> tokens, int first_logits);

  /// Gives a sequence its next token. No logits are owed any longer for those before it.
  void append(uint64_t id, int32_t token);

  /// How long a draft its piece of the latest plan may be given.
  int draft_room(uint64_t id) const;

  /// `append` for a token of that draft, which the step has computed. No other becomes part of a prefix.
  void accept(uint64_t id, int32_t token);

  /// Ends or cancels it. Its pages stay as a prefix.
  void remove(uint64_t id);

  /// The plan counts as carried out. It is empty only if there is no sequence.
  StepPlan next_step();

  /// The tokens that did not have to be computed when the sequence first ran.
  int reused_tokens(uint64_t id) const { return std::max(sequences_.at(id).reused, 0); }

  SchedulerLoad load() const;

 private:
  struct Sequence {
    std::vector<int32_t> tokens;
    int next_logits = 0;  ///< the first position whose logits are still owed
    int computed = 0;     ///< tokens that its pages hold
    std::vector<int> pages;
    int reused = -1;
    std::vector<int> near_pages;  ///< by page, as far as it has come; -1 for those that it no longer holds
    bool is_long = false;         ///< when its pages were computed
    int prompt_tokens = 0;
    int shared_tokens = 0;  ///< how far it began like an earlier sequence

    int left() const { return static_cast<int>(tokens.size()) - computed; }
  };

  int pages_missing(const Sequence& sequence) const;
  bool is_long(const Sequence& sequence) const;
  int first_page_in_reach(const Sequence& sequence) const;
  int near_pages_needed(const Sequence& sequence) const;
  int near_pages_reserved() const;
  bool is_likely_start(const Sequence& sequence, int page) const;
  void release_near_pages(Sequence& sequence, int end_page);
  void hold_near_pages(Sequence& sequence, int end_token);
  void set_aside(size_t index);
  void take_pages(Sequence& sequence);
  void give_up_pages(Sequence& sequence);
  void continue_partial(Sequence& sequence, const KnownPrefix& known, StepPlan& plan);
  bool admit(Sequence& sequence, int near_pages_left, StepPlan& plan);
  void advance(Sequence& sequence, int tokens);

  StepLimits limits_;
  PagePool pool_;
  std::map<uint64_t, Sequence> sequences_;
  std::vector<uint64_t> running_;  ///< oldest first
  std::deque<uint64_t> waiting_;   ///< likewise; all are younger than those that run
  int64_t times_set_aside_ = 0;
};

}  // namespace stridewise
