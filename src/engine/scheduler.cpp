#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace stridewise {

void Scheduler::add(uint64_t id, std::vector<int32_t> tokens, int first_logits) {
  const auto length = static_cast<int>(tokens.size());
  sequences_[id] = {.tokens = std::move(tokens), .next_logits = first_logits, .prompt_tokens = length};
  waiting_.push_back(id);
}

void Scheduler::append(uint64_t id, int32_t token) {
  Sequence& sequence = sequences_.at(id);
  sequence.next_logits = static_cast<int>(sequence.tokens.size());
  sequence.tokens.push_back(token);
}

// Within the page, so that a draft takes no page from anyone, and before LongRoPE changes all keys.
int Scheduler::draft_room(uint64_t id) const {
  const Sequence& sequence = sequences_.at(id);
  if (sequence.left() > 0) return 0;
  const int room = round_up(sequence.computed, limits_.pool.page_tokens) - sequence.computed;
  const bool may_become_long = limits_.short_context > 0 && !sequence.is_long;
  return may_become_long ? std::min(room, limits_.short_context - sequence.computed) : room;
}

void Scheduler::accept(uint64_t id, int32_t token) {
  append(id, token);
  advance(sequences_.at(id), 1);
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

int Scheduler::first_page_in_reach(const Sequence& sequence) const {
  return std::max(sequence.computed - limits_.pool.reach, 0) / limits_.pool.page_tokens;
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

// Whether the page is needed to resume where this sequence ends, where it branched off, or near the end of
// its prompt, whose last tokens a chat template may spell differently in the next turn.
bool Scheduler::is_likely_start(const Sequence& sequence, int page) const {
  constexpr int kRespeltTokens = 16;
  const int size = limits_.pool.page_tokens;
  const auto serves = [&](int first, int last) {
    return (page + 1) * size <= last && (page + 1) * size > first / size * size - limits_.pool.reach;
  };
  return page >= first_page_in_reach(sequence) || serves(sequence.shared_tokens, sequence.shared_tokens) ||
         serves(sequence.prompt_tokens - kRespeltTokens, sequence.prompt_tokens);
}

// Oldest first. Those that it still holds are its last.
void Scheduler::release_near_pages(Sequence& sequence, int end_page) {
  end_page = std::min(end_page, static_cast<int>(sequence.near_pages.size()));
  int page = end_page;
  while (page > 0 && sequence.near_pages[page - 1] >= 0) --page;
  for (; page < end_page; ++page) {
    sequence.near_pages[page] = -1;
    pool_.release_near(sequence.pages[page], is_likely_start(sequence, page));
  }
}

// Those from its reach on.
void Scheduler::hold_near_pages(Sequence& sequence, int end_token) {
  const PoolShape& shape = limits_.pool;
  for (auto page = std::ssize(sequence.near_pages); shape.reach > 0 && page * shape.page_tokens < end_token;
       ++page) {
    const bool is_in_reach = page >= first_page_in_reach(sequence);
    sequence.near_pages.push_back(is_in_reach ? pool_.hold_near(sequence.pages[page]) : -1);
  }
}

void Scheduler::set_aside(size_t index) {
  give_up_pages(sequences_.at(running_[index]));
  waiting_.push_front(running_[index]);
  running_.erase(running_.begin() + static_cast<int64_t>(index));
}

void Scheduler::take_pages(Sequence& sequence) {
  while (pages_missing(sequence) > 0) sequence.pages.push_back(pool_.take(sequence.pages, sequence.is_long));
}

void Scheduler::give_up_pages(Sequence& sequence) {
  release_near_pages(sequence, static_cast<int>(sequence.near_pages.size()));
  sequence.near_pages.clear();
  pool_.release(std::exchange(sequence.pages, {}));
  sequence.computed = 0;
}

void Scheduler::advance(Sequence& sequence, int tokens) {
  for (const int end = sequence.computed + tokens; sequence.computed < end; ++sequence.computed) {
    if (limits_.reads_any_past)
      pool_.record(sequence.pages[sequence.computed / limits_.pool.page_tokens],
                   sequence.tokens[sequence.computed]);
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
  // This may be that very page, as may its near page.
  sequence.pages.push_back(pool_.take(sequence.pages, sequence.is_long));
  advance(sequence, known.partial_tokens);
  hold_near_pages(sequence, end);
  if (sequence.pages.back() != known.partial)
    plan.copies.push_back({known.partial, sequence.pages.back(), known.partial_tokens});
  if (near >= 0 && sequence.near_pages.back() != near)
    plan.copies.push_back({near, sequence.near_pages.back(), known.partial_tokens, true});
}

// A sequence starts only with pages for all its tokens, so a prompt never drives another out.
bool Scheduler::admit(Sequence& sequence, int near_pages_left, StepPlan& plan) {
  sequence.is_long = is_long(sequence);
  const KnownPrefix known =
      pool_.longest_prefix(std::span(sequence.tokens).first(sequence.next_logits), sequence.is_long);
  sequence.pages = known.whole;
  sequence.shared_tokens = known.matched_tokens;
  for (const int page : known.whole) pool_.hold(page);
  if (pages_missing(sequence) > pool_.available() || near_pages_needed(sequence) > near_pages_left) {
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
    release_near_pages(sequence, first_page_in_reach(sequence));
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
  int near_pages_left = limits_.pool.near_pages - near_pages_reserved();
  while (!waiting_.empty() && spare > 0 && std::ssize(running_) < limits_.sequences &&
         times_set_aside_ == set_aside_before) {
    Sequence& next = sequences_.at(waiting_.front());
    if ((!limits_.reads_any_past && next.left() > spare) || !admit(next, near_pages_left, plan)) break;
    near_pages_left -= near_pages_needed(next);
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
