#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace stridewise {

namespace {

constexpr int kSequenceEnd = INT32_MAX;

// Long sequences share pages only with each other.
int32_t page_key(int32_t token, bool is_long) { return is_long ? ~token : token; }

}  // namespace

void Scheduler::add(uint64_t id, std::vector<int32_t> tokens, int first_logits) {
  const auto length = static_cast<int>(tokens.size());
  sequences_[id] = {.tokens = std::move(tokens), .next_logits = first_logits, .prompt_tokens = length};
  waiting_.push_back(id);
}

void Scheduler::remove(uint64_t id) {
  give_up_pages(sequences_.at(id));
  sequences_.erase(id);
  std::erase(running_, id);
  std::erase(waiting_, id);
}

SchedulerLoad Scheduler::load() const {
  return {static_cast<int>(running_.size()),
          static_cast<int>(waiting_.size()),
          pool_.held(),
          pool_.cached(),
          times_set_aside_,
          pool_.near_held()};
}

int Scheduler::pages_missing(const Sequence& sequence) const {
  return static_cast<int>(ceil_div<size_t>(sequence.tokens.size(), limits_.pool.page_tokens) -
                          sequence.pages.size());
}

bool Scheduler::is_long(const Sequence& sequence) const {
  return limits_.short_context > 0 && std::ssize(sequence.tokens) > limits_.short_context;
}

// At most, for its next piece. Shared pages only make it fewer.
int Scheduler::near_pages_needed(const Sequence& sequence) const {
  if (limits_.pool.reach == 0) return 0;
  const int pages = static_cast<int>(ceil_div<size_t>(sequence.tokens.size(), limits_.pool.page_tokens));
  return std::min(pages, limits_.pool.near_pages_for(std::min(sequence.left(), limits_.step_tokens)));
}

int Scheduler::near_pages_reserved() const {
  int pages = 0;
  for (const uint64_t id : running_) pages += near_pages_needed(sequences_.at(id));
  return pages;
}

// Whether the page is needed to resume where this sequence branched off, or near the end of its prompt, whose
// last tokens a chat template may spell differently in the next turn.
bool Scheduler::is_likely_start(const Sequence& sequence, int page) const {
  constexpr int kRespeltTokens = 16;
  const int size = limits_.pool.page_tokens;
  const auto serves = [&](int first, int last) {
    return (page + 1) * size <= last && (page + 1) * size > first / size * size - limits_.pool.reach;
  };
  return serves(sequence.shared_tokens, sequence.shared_tokens) ||
         serves(sequence.prompt_tokens - kRespeltTokens, sequence.prompt_tokens);
}

// Those of the pages that end at or before the token.
void Scheduler::release_near_pages(Sequence& sequence, int before_token) {
  for (int page = 0;
       page < std::min<int64_t>(before_token / limits_.pool.page_tokens, std::ssize(sequence.near_pages));
       ++page) {
    if (std::exchange(sequence.near_pages[page], -1) >= 0)
      pool_.release_near(sequence.pages[page],
                         before_token == kSequenceEnd || is_likely_start(sequence, page));
  }
}

// Those from its reach on.
void Scheduler::hold_near_pages(Sequence& sequence, int end_token) {
  const PoolShape& shape = limits_.pool;
  for (auto page = std::ssize(sequence.near_pages); shape.reach > 0 && page * shape.page_tokens < end_token;
       ++page) {
    const bool is_in_reach = (page + 1) * shape.page_tokens > sequence.computed - shape.reach;
    sequence.near_pages.push_back(is_in_reach ? pool_.hold_near(sequence.pages[page]) : -1);
  }
}

void Scheduler::set_aside(size_t index) {
  give_up_pages(sequences_.at(running_[index]));
  waiting_.push_front(running_[index]);
  running_.erase(running_.begin() + static_cast<int64_t>(index));
}

void Scheduler::take_pages(Sequence& sequence) {
  while (pages_missing(sequence) > 0) sequence.pages.push_back(pool_.take(sequence.pages));
}

void Scheduler::give_up_pages(Sequence& sequence) {
  release_near_pages(sequence, sequence.computed - limits_.pool.reach);
  release_near_pages(sequence, kSequenceEnd);
  sequence.near_pages.clear();
  pool_.release(std::exchange(sequence.pages, {}));
  sequence.computed = 0;
}

void Scheduler::advance(Sequence& sequence, int tokens) {
  for (const int end = sequence.computed + tokens; sequence.computed < end; ++sequence.computed) {
    const int32_t key = page_key(sequence.tokens[sequence.computed], sequence.is_long);
    if (limits_.reads_any_past)
      pool_.record(sequence.pages[sequence.computed / limits_.pool.page_tokens], {&key, 1});
  }
  sequence.next_logits = std::max(sequence.next_logits, sequence.computed);
}

// Goes on writing a page that is known in part, or else a copy of that part.
void Scheduler::continue_partial(Sequence& sequence, const KnownPrefix& known, StepPlan& plan) {
  const int end = sequence.computed + known.partial_tokens;
  if (pool_.can_continue(known)) {
    pool_.hold(sequence.pages.emplace_back(known.partial));
    sequence.computed = end;
    return hold_near_pages(sequence, end);
  }
  const int near = pool_.near_of(known.partial);
  sequence.pages.push_back(pool_.take(sequence.pages));  // which may be that very page, as may its near page
  advance(sequence, known.partial_tokens);
  hold_near_pages(sequence, end);
  if (sequence.pages.back() != known.partial)
    plan.copies.push_back({known.partial, sequence.pages.back(), known.partial_tokens});
  if (near >= 0 && sequence.near_pages.back() != near)
    plan.copies.push_back({near, sequence.near_pages.back(), known.partial_tokens, true});
}

// A sequence starts only with pages for all its tokens, so a prompt never drives another out.
bool Scheduler::admit(Sequence& sequence, StepPlan& plan) {
  sequence.is_long = is_long(sequence);
  std::vector<int32_t> keys(sequence.tokens.begin(), sequence.tokens.begin() + sequence.next_logits);
  for (int32_t& key : keys) key = page_key(key, sequence.is_long);
  const KnownPrefix known = pool_.longest_prefix(keys);
  sequence.pages = known.whole;
  sequence.shared_tokens = known.matched_tokens;
  for (const int page : known.whole) pool_.hold(page);
  if (pages_missing(sequence) > pool_.available() ||
      near_pages_reserved() + near_pages_needed(sequence) > limits_.pool.near_pages) {
    give_up_pages(sequence);
    return false;
  }

  sequence.computed = static_cast<int>(known.whole.size()) * limits_.pool.page_tokens;
  known.partial >= 0 ? continue_partial(sequence, known, plan) : hold_near_pages(sequence, sequence.computed);
  take_pages(sequence);
  if (sequence.reused < 0) sequence.reused = sequence.computed;
  return true;
}

StepPlan Scheduler::next_step() {
  for (size_t i = running_.size(); i-- > 0;) {
    Sequence& sequence = sequences_.at(running_[i]);
    release_near_pages(sequence, sequence.computed - limits_.pool.reach);
    if (sequence.is_long != is_long(sequence)) set_aside(i);  // all its keys have changed
  }
  const int64_t set_aside_before = times_set_aside_;
  for (size_t i = 0; i < running_.size();) {
    Sequence& sequence = sequences_.at(running_[i]);
    if (pages_missing(sequence) <= pool_.available() &&
        (i > 0 || near_pages_reserved() <= limits_.pool.near_pages)) {
      take_pages(sequence);
      ++i;
    } else {
      set_aside(running_.size() - 1);
      ++times_set_aside_;
    }
  }

  StepPlan plan;
  int spare = limits_.step_tokens - static_cast<int>(running_.size());
  const auto add_piece = [&](uint64_t id) {
    Sequence& sequence = sequences_.at(id);
    const int tokens = std::min(sequence.left(), 1 + spare);
    hold_near_pages(sequence, sequence.computed + tokens);
    spare -= tokens - 1;
    const int wanted = std::max(sequence.computed + tokens - sequence.next_logits, 0);
    plan.pieces.push_back({std::span(sequence.tokens).subspan(sequence.computed, tokens), sequence.computed,
                           sequence.pages, wanted, sequence.near_pages, sequence.is_long});
    plan.ids.push_back(id);
  };
  std::ranges::for_each(running_, add_piece);
  while (!waiting_.empty() && spare > 0 && std::ssize(running_) < limits_.sequences &&
         times_set_aside_ == set_aside_before) {
    Sequence& next = sequences_.at(waiting_.front());
    if ((!limits_.reads_any_past && next.left() > spare) || !admit(next, plan)) break;
    --spare;
    add_piece(running_.emplace_back(waiting_.front()));
    waiting_.pop_front();
  }
  // Only now, since a page cannot be copied before this step has written it.
  for (size_t i = 0; i < plan.ids.size(); ++i)
    advance(sequences_.at(plan.ids[i]), static_cast<int>(plan.pieces[i].tokens.size()));
  return plan;
}

}  // namespace stridewise
