#include "backends/cpu/thread_pool.h"

#include <gmock/gmock.h>

#include <chrono>
#include <stdexcept>

namespace stridewise::cpu {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWhetherItsThreadsSpinOrSleep) {
  for (const int threads : {1, 2, 9}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 2000; ++job) {
      if (job % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::vector<int> calls(job % 37);
      std::vector<int> by_thread(threads);  // not atomic: a thread's number must be its own
      pool.run(job % 37, [&](int task, int thread) {
        ++calls[task];
        ++by_thread.at(thread);
      });
      ASSERT_THAT(calls, ::testing::Each(1));
    }
  }
}

TEST(ThreadPool, TasksRunSideBySide) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> arrived = 0;
  pool.run(3, [&](int, int) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST(ThreadPool, PassesOnAFailureAndStillWorks) {
  ThreadPool pool(3);
  const auto failing = [](int task, int) {
    if (task == 17) throw std::runtime_error("task 17");
  };
  EXPECT_THROW(pool.run(20, failing), std::runtime_error);
  std::atomic<int> calls = 0;
  pool.run(20, [&](int, int) { ++calls; });
  EXPECT_EQ(calls, 20);
}

}  // namespace
}  // namespace stridewise::cpu
