#include "inference/batcher.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "inference/tokens.h"

namespace stridewise {
namespace {

TokenScore score_of(std::span<const float> logits, int32_t token, int count) {
  TokenScore score = {token, static_cast<float>(finite_log_probability(logits, token))};
  const float shift = score.logprob - logits[token];
  auto& best = score.likeliest;
  for (int32_t other = 0; count > 0 && other < std::ssize(logits); ++other) {
    const float logprob = logits[other] + shift;
    if (std::ssize(best) == count && logprob <= best.back().second) continue;
    if (std::ssize(best) == count) best.pop_back();
    best.emplace(std::ranges::find_if(best, [&](const auto& kept) { return kept.second < logprob; }), other,
                 logprob);
  }
  for (auto& [other, logprob] : best) logprob = other == token ? score.logprob : logprob;  // to the last bit
  return score;
}

}  // namespace

Batcher::Batcher(Executor& executor, const Tokenizer& tokenizer, int vocab, Speculator* speculator)
    : executor_(executor),
      tokenizer_(tokenizer),
      vocab_(vocab),
      speculator_(speculator),
      scheduler_(executor.limits()) {
  for (int32_t token = 0; token < vocab; ++token) {
    if (tokenizer.is_end(token)) end_tokens_.push_back(token);
  }
}

void Batcher::add(Generation generation) {
  scheduler_.add(next_id_, generation.prompt,
                 generation.scores_prompt ? 0 : static_cast<int>(generation.prompt.size()) - 1);
  const StopScanner stops(generation.stops);
  const TextStream text(tokenizer_, generation.start);
  active_.emplace(next_id_++, Active{std::move(generation), text, stops});
}

bool Batcher::ends_at(const Active& active, int32_t token) const {
  // A grammar allows an end token only when it is complete, and nothing after it.
  const bool heeds_end = !active.asked.ignores_end || active.filter;
  return (heeds_end && tokenizer_.is_end(token)) || std::ranges::count(active.asked.stop_tokens, token) > 0;
}

void Batcher::choose_token(Active& active, std::span<const float> logits) const {
  const Generation& asked = active.asked;
  if (!active.chooser) active.chooser.emplace(asked.rules, asked.prompt, vocab_);
  if (asked.grammar && !active.filter) active.filter = asked.grammar();
  std::function<void(std::span<float>)> mask;
  if (active.filter) {
    mask = [&](std::span<float> row) { active.filter->mask(row); };
  } else if (active.made < asked.min_tokens) {
    mask = [&](std::span<float> row) {
      for (const auto* ends : {&end_tokens_, &asked.stop_tokens})
        std::ranges::for_each(*ends, [&](int32_t end) { row[end] = -INFINITY; });
    };
  }
  const int32_t token = active.chooser->choose(logits, mask);
  if (token < 0) {
    finite_log_probability(logits, argmax(logits));  // which throws if the model is to blame
    throw InputError("the request allows no token to follow; check its schema");
  }
  if (active.filter) active.filter->accept(token);

  Increment& next = active.next;
  next.token = asked.likeliest ? score_of(logits, token, *asked.likeliest) : TokenScore{token};
  const bool ends = ends_at(active, token);
  const bool is_shown = asked.writes_special || !tokenizer_.is_special(token) ||
                        std::ranges::count(asked.markers, tokenizer_.token_bytes(token)) > 0;
  if (is_shown && !ends) next.text = active.text.push(token);
  if (active.made >= asked.min_tokens) next.text = active.stops.push(next.text);
  if (++active.made == asked.max_tokens) next.finish = Finish::length;
  if (ends || next.finish != Finish::not_yet) next.text += active.stops.push(active.text.finish());
  if (ends || active.stops.has_stopped()) next.finish = Finish::stop;
  if (next.finish != Finish::not_yet) next.text += active.stops.finish();
}

void Batcher::take_logits(Active& active, const Piece& piece, int index) const {
  const Generation& asked = active.asked;
  for (int i = 0; i < piece.wanted; ++i) {
    const std::span<const float> logits = executor_.logits(index, i);
    const size_t following = piece.start + piece.tokens.size() - piece.wanted + i + 1;
    if (following < asked.prompt.size()) {
      active.next.prompt_scores.push_back(
          score_of(logits, asked.prompt[following], asked.likeliest.value_or(0)));
    } else if (asked.max_tokens == 0) {
      active.next.finish = Finish::length;
    } else {
      choose_token(active, logits);
    }
  }
  // A drafted token's logits count only if the token before them, chosen as ever, is that one.
  for (int i = 0; i < std::ssize(piece.draft); ++i) {
    if (active.next.finish != Finish::not_yet || active.next.token->token != piece.draft[i]) break;
    active.ready.push_back(std::exchange(active.next, {}));
    choose_token(active, executor_.logits(index, piece.wanted + i));
  }
}

// None in a full batch, whose step is bound by arithmetic.
std::vector<std::vector<int32_t>> Batcher::drafts_for(const StepPlan& plan) {
  const bool is_full = plan.ids.size() > 1 && std::ssize(plan.ids) == executor_.limits().sequences;
  std::vector<DraftWish> wishes;
  for (const uint64_t id : plan.ids) {
    const Active& active = active_.at(id);
    const int useful = is_full || active.made == 0 ? 0 : active.asked.max_tokens - active.made - 1;
    wishes.push_back({id, std::min(useful, scheduler_.draft_room(id))});
  }
  return speculator_->draft(std::move(wishes));
}

void Batcher::run(StepPlan& plan) {
  // A prompt fills the step as a full batch does.
  const bool may_draft = speculator_ != nullptr && std::ranges::all_of(plan.pieces, [](const Piece& piece) {
                           return piece.tokens.size() == 1;
                         });
  const auto drafts = may_draft ? drafts_for(plan) : std::vector<std::vector<int32_t>>();
  int drafted = 0;
  for (size_t i = 0; i < drafts.size(); ++i) {
    plan.pieces[i].draft = drafts[i];
    drafted += static_cast<int>(drafts[i].size());
  }
  for (const PageCopy& copy : plan.copies) executor_.copy_page(copy);
  const double start = now_seconds();
  executor_.step(plan.pieces);
  const int count = static_cast<int>(plan.ids.size());
  if (may_draft) speculator_->add_step(count, drafted, now_seconds() - start);

  std::vector<int> accepted(count);
  executor_.run_tasks(count, [&](int index) {
    Active& active = active_.at(plan.ids[index]);
    try {
      take_logits(active, plan.pieces[index], index);
    } catch (const InputError& error) {
      active.next = {.finish = Finish::error, .error = error.what(), .is_own_fault = true};
    } catch (const std::exception& error) {
      active.next = {.finish = Finish::error, .error = error.what()};
    }
    if (!active.next.token && active.next.finish == Finish::not_yet) return;  // still in its prompt
    accepted[index] = static_cast<int>(active.ready.size());
    active.next.drafts = count_draft(std::ssize(plan.pieces[index].draft), accepted[index] + 1);
    active.ready.push_back(std::exchange(active.next, {}));
  });
  if (drafted > 0) executor_.accept_drafts(accepted);
}

void Batcher::deliver(uint64_t id) {
  Active& active = active_.at(id);
  std::vector<Increment> ready = std::exchange(active.ready, {});
  for (Increment& increment : ready) {
    increment.reused_tokens = scheduler_.reused_tokens(id);
    active.asked.deliver(increment);
    if (increment.finish != Finish::not_yet) return forget(id);
    const int32_t token = increment.token->token;
    &increment == &ready.back() ? scheduler_.append(id, token) : scheduler_.accept(id, token);
    if (speculator_ == nullptr) continue;
    if (active.made == 1) speculator_->drafter().add(id, active.asked.prompt);
    speculator_->drafter().append(id, token);
  }
}

void Batcher::forget(uint64_t id) {
  scheduler_.remove(id);
  if (speculator_ != nullptr) speculator_->drafter().remove(id);
  active_.erase(id);
}

bool Batcher::step() {
  for (auto next = active_.begin(); next != active_.end();) {
    const auto& [id, active] = *next++;
    if (active.asked.is_cancelled && active.asked.is_cancelled()) forget(id);
  }
  StepPlan plan = scheduler_.next_step();
  if (plan.ids.empty()) return false;
  try {
    run(plan);
  } catch (const RunError& error) {
    while (!active_.empty()) {
      active_.begin()->second.asked.deliver({.finish = Finish::error, .error = error.what()});
      forget(active_.begin()->first);
    }
    // The pages may be half written, so nothing that they hold is kept.
    scheduler_ = Scheduler(executor_.limits());
    return true;
  }
  for (const uint64_t id : plan.ids) deliver(id);
  return true;
}

}  // namespace stridewise
