#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace stridewise {

void Scheduler::add(uint64_t id, std::vector<int32_t> tokens, int first_logits) {
  sequences_[id] = {std::move(tokens), first_logits};
  waiting_.push_back(id);
}

void Scheduler::remove(uint64_t id) {
  give_up_pages(sequences_.at(id));
  sequences_.erase(id);
  std::erase(running_, id);
  std::erase(waiting_, id);
}

SchedulerLoad Scheduler::load() const {
  return {static_cast<int>(running_.size()), static_cast<int>(waiting_.size()), pool_.held(), pool_.cached(),
          times_set_aside_};
}

int Scheduler::pages_missing(const Sequence& sequence) const {
  return static_cast<int>(ceil_div<size_t>(sequence.tokens.size(), limits_.pool.page_tokens) -
                          sequence.pages.size());
}

void Scheduler::take_pages(Sequence& sequence) {
  while (pages_missing(sequence) > 0) sequence.pages.push_back(pool_.take(sequence.pages));
}

void Scheduler::give_up_pages(Sequence& sequence) {
  pool_.release(std::exchange(sequence.pages, {}));
  sequence.computed = 0;
}

void Scheduler::advance(Sequence& sequence, int tokens) {
  for (const int end = sequence.computed + tokens; sequence.computed < end; ++sequence.computed) {
    if (limits_.reads_any_past)
      pool_.record(sequence.pages[sequence.computed / limits_.pool.page_tokens],
                   {&sequence.tokens[sequence.computed], 1});
  }
  sequence.next_logits = std::max(sequence.next_logits, sequence.computed);
}

// A sequence starts only with pages for all its tokens, so a prompt never drives another out.
bool Scheduler::admit(Sequence& sequence, StepPlan& plan) {
  const KnownPrefix known = pool_.longest_prefix(std::span(sequence.tokens).first(sequence.next_logits));
  sequence.pages = known.whole;
  for (const int page : known.whole) pool_.hold(page);
  if (pages_missing(sequence) > pool_.available()) {
    give_up_pages(sequence);
    return false;
  }
  sequence.computed = static_cast<int>(known.whole.size()) * limits_.pool.page_tokens;
  if (pool_.can_continue(known)) {
    pool_.hold(sequence.pages.emplace_back(known.partial));
    sequence.computed += known.partial_tokens;
  } else if (known.partial >= 0) {
    sequence.pages.push_back(pool_.take(sequence.pages));  // which may be that very page
    if (sequence.pages.back() != known.partial)
      plan.copies.push_back({known.partial, sequence.pages.back(), known.partial_tokens});
    advance(sequence, known.partial_tokens);
  }
  take_pages(sequence);
  if (sequence.reused < 0) sequence.reused = sequence.computed;
  return true;
}

StepPlan Scheduler::next_step() {
  const int64_t set_aside_before = times_set_aside_;
  for (size_t i = 0; i < running_.size();) {
    if (Sequence& sequence = sequences_.at(running_[i]); pages_missing(sequence) <= pool_.available()) {
      take_pages(sequence);
      ++i;
    } else {
      give_up_pages(sequences_.at(running_.back()));
      waiting_.push_front(running_.back());
      running_.pop_back();
      ++times_set_aside_;
    }
  }

  StepPlan plan;
  int spare = limits_.step_tokens - static_cast<int>(running_.size());
  const auto add_piece = [&](uint64_t id) {
    const Sequence& sequence = sequences_.at(id);
    const int tokens = std::min(sequence.left(), 1 + spare);
    spare -= tokens - 1;
    const int wanted = std::max(sequence.computed + tokens - sequence.next_logits, 0);
    plan.pieces.push_back({std::span(sequence.tokens).subspan(sequence.computed, tokens), sequence.computed,
                           sequence.pages, wanted});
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
