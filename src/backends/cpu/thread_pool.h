// Persistent threads for jobs that last microseconds.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/topology.h"

namespace stridewise::cpu {

/// Each thread starts with a run of neighbouring tasks, which keeps its reads in one stream, and then takes
/// from the far end of the others' runs. A job waits for its tasks and never for a thread, so one that the
/// system has put aside delays nothing unless it holds a task.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : ThreadPool(place_threads(own_cores(), threads)) {}
  explicit ThreadPool(Placement placement);
  ~ThreadPool();

  int threads() const { return static_cast<int>(runs_.size()); }
  const Placement& placement() const { return placement_; }

  /// The caller is another's thread, so it stays in its place only for as long as the result lives.
  Pinned pin_caller() const;

  /// In all jobs so far.
  int64_t tasks_run() const { return tasks_run_; }

  /// Calls `body(task, thread)` for each task, and rethrows the first exception. The caller is thread 0.
  template <typename Body>
  void run(int tasks, const Body& body) {
    tasks_run_ += tasks;
    if (tasks <= 1 || threads() == 1) {
      for (int task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    run_job(tasks, &body, [](const void* erased, int task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  struct alignas(64) Run {
    std::atomic<uint64_t> tasks{0};  ///< the next in the low half, the end in the high half
    // The job stands beside the tasks so that a thread learns both from one cache line.
    const void* body = nullptr;
    Call call = nullptr;
  };

  void run_job(int tasks, const void* body, Call call);
  void work(int thread);
  void serve(int thread);
  void stop();

  Placement placement_;
  std::vector<Run> runs_;
  std::vector<std::thread> workers_;
  int spins_before_yielding_;
  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) std::atomic<int> sleepers_{0};
  std::atomic<int> wake_calls_{0};
  std::atomic<bool> stopping_{false};
  alignas(64) int64_t tasks_run_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace stridewise::cpu
