// Persistent threads for jobs that last microseconds.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace stridewise::cpu {

/// Each thread starts with a run of neighbouring tasks, which keeps its reads in one stream, and then takes
/// from the far end of the others' runs. A job waits for its tasks and never for a thread, so one that the
/// system has put aside delays nothing unless it holds a task.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(runs_.size()); }

  /// Calls `body(task, thread)` for each task, and rethrows the first exception. The caller is thread 0.
  template <typename Body>
  void run(int tasks, const Body& body) {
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

  std::vector<Run> runs_;
  std::vector<std::thread> workers_;
  int spins_before_yielding_;
  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) std::atomic<int> sleepers_{0};
  std::atomic<int> wake_calls_{0};
  std::atomic<bool> stopping_{false};
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace stridewise::cpu
