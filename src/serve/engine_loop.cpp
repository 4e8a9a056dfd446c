#include "serve/engine_loop.h"

#include <algorithm>
#include "base/clock.h"

namespace stridewise::serve {

void EngineLoop::run(Batcher& batcher, const PoolShape& pool) {
  for (bool is_busy = false;; is_busy = batcher.step()) {
    std::unique_lock lock(mutex_);
    metrics_.pool = pool;
    metrics_.load = batcher.load();
    has_news_.wait(lock, [&] { return is_busy || has_ended_ || !arrived_.empty(); });
    if (has_ended_) return;
    for (Generation& generation : std::exchange(arrived_, {})) batcher.add(std::move(generation));
    metrics_.load = batcher.load();
  }
}

void EngineLoop::end() {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  has_news_.notify_one();
}

Generation EngineLoop::generation_of(const std::shared_ptr<Answer>& answer, size_t index, double arrival) {
  Generation generation = answer->completion().choices[index];
  generation.is_cancelled = [this, answer] {
    if (!answer->is_over()) return false;
    const std::lock_guard lock(mutex_);
    ++metrics_.cancelled;
    return true;
  };
  generation.deliver = [this, answer, index, arrival, first = 0.0,
                        gaps = -1](const Increment& increment) mutable {
    {
      const std::lock_guard lock(mutex_);
      const double now = now_seconds();
      if (++gaps == 0 && increment.finish != Finish::error) {
        first = now;
        metrics_.first_token.add(now - arrival);
        metrics_.prompt_tokens += std::ssize(answer->completion().choices[index].prompt);
        metrics_.reused_tokens += increment.reused_tokens;
      }
      if (increment.token) ++metrics_.made_tokens;
      metrics_.drafts += increment.drafts;
      if (increment.finish != Finish::not_yet)
        ++(increment.finish == Finish::error ? metrics_.failed : metrics_.finished);
      if (increment.finish != Finish::not_yet && increment.token && gaps > 0)
        metrics_.per_token.add((now - first) / gaps);
    }
    answer->take(index, increment);
  };
  return generation;
}

bool EngineLoop::submit(const std::shared_ptr<Answer>& answer, double arrival) {
  const size_t count = answer->completion().choices.size();
  std::vector<Generation> generations;  // copied here, since the engine takes the lock at every token
  generations.reserve(count);
  for (size_t index = 0; index < count; ++index) generations.push_back(generation_of(answer, index, arrival));
  const std::lock_guard lock(mutex_);
  if (metrics_.load.waiting + arrived_.size() + count > kLongestQueue) {
    ++metrics_.turned_away;
    return false;
  }
  std::ranges::move(generations, std::back_inserter(arrived_));
  has_news_.notify_one();
  return true;
}

Metrics EngineLoop::metrics() const {
  const std::lock_guard lock(mutex_);
  Metrics metrics = metrics_;
  metrics.load.waiting += static_cast<int>(arrived_.size());
  return metrics;
}

}  // namespace stridewise::serve
