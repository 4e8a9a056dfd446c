#include "backends/cpu/thread_pool.h"

#include <system_error>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/host.h"
#include "base/numbers.h"

namespace stridewise::cpu {
namespace {

// Longer than any pause within a step, and short enough that an idle engine costs nothing.
constexpr double kSecondsBeforeSleeping = 2e-3;

constexpr uint64_t kOneFromEnd = uint64_t{1} << 32;

uint32_t next_task(uint64_t tasks) { return static_cast<uint32_t>(tasks); }
uint32_t end_task(uint64_t tasks) { return static_cast<uint32_t>(tasks >> 32); }
bool has_tasks(uint64_t tasks) { return next_task(tasks) < end_task(tasks); }

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

// With more threads than cores, spinning only keeps a core from the thread that has the work.
ThreadPool::ThreadPool(Placement placement)
    : placement_(std::move(placement)),
      runs_(placement_.threads()),
      spins_before_yielding_(threads() <= usable_cores() ? 2000 : 0) {
  try {
    for (int thread = 1; thread < threads(); ++thread)
      workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    throw RunError("cannot start {} threads: {}; lower `threads`", threads(), error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

// Where the others hold every processor but the caller's, it needs no pin, and can make way for other
// programs.
Pinned ThreadPool::pin_caller() const {
  const bool has_choice = placement_.nodes() > 1 || threads() < std::ssize(allowed_processors());
  return Pinned(has_choice ? placement_.processors[0] : std::span<const int>());
}

void ThreadPool::stop() {
  stopping_ = true;
  ++wake_calls_;
  wake_calls_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_job(int tasks, const void* body, Call call) {
  unfinished_.store(tasks, std::memory_order_relaxed);
  const auto boundary = [&](int thread) {
    return ceil_div(uint64_t{1} * tasks * thread, uint64_t{1} * threads());
  };
  for (int thread = threads() - 1; thread >= 0; --thread) {
    runs_[thread].body = body;
    runs_[thread].call = call;
    runs_[thread].tasks.store(boundary(thread + 1) << 32 | boundary(thread), std::memory_order_release);
  }
  // One wait for all those writes, where each thread's line may be on another socket.
  if (sleepers_.fetch_add(0) > 0) {
    ++wake_calls_;
    wake_calls_.notify_all();
  }
  work(0);
  for (int spins = spins_before_yielding_; unfinished_.load(std::memory_order_acquire) != 0;) {
    if (spins == 0) {
      std::this_thread::yield();
    } else {
      --spins;
      relax();
    }
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

// A job is read only after one of its tasks is claimed, and cannot end before that task is reported.
// So a thread that arrives late either finds nothing or takes a proper part in the next job.
void ThreadPool::work(int thread) {
  int finished = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    Run& run = runs_[(thread + offset) % threads()];
    for (uint64_t tasks = run.tasks.load(std::memory_order_relaxed); has_tasks(tasks);) {
      // A claim waits for the thread's earlier writes, which stalls its stream of reads: so claim many at
      // once.
      const uint32_t count = std::max((end_task(tasks) - next_task(tasks)) / 3, 1U);
      const uint64_t rest = offset == 0 ? tasks + count : tasks - count * kOneFromEnd;
      if (!run.tasks.compare_exchange_weak(tasks, rest, std::memory_order_acquire)) continue;
      const uint32_t first = offset == 0 ? next_task(tasks) : end_task(rest);
      try {
        for (uint32_t task = first; task < first + count; ++task)
          run.call(run.body, static_cast<int>(task), thread);
      } catch (...) {
        const std::scoped_lock lock(failure_mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
      finished += static_cast<int>(count);
      tasks = run.tasks.load(std::memory_order_relaxed);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  const Pinned pinned(placement_.processors[thread]);
  const auto called = [&] { return has_tasks(runs_[thread].tasks) || stopping_; };
  while (!stopping_) {
    for (int spins = 0; spins < spins_before_yielding_ && !called(); ++spins) relax();
    if (!called()) {
      const double deadline = now_seconds() + kSecondsBeforeSleeping;
      while (!called() && now_seconds() < deadline) std::this_thread::yield();
    }
    if (!called()) {
      const int wake_calls = wake_calls_;
      ++sleepers_;
      if (!called()) wake_calls_.wait(wake_calls);
      --sleepers_;
    }
    work(thread);
  }
}

}  // namespace stridewise::cpu
