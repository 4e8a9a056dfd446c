// The queue between the threads that take requests and the one that runs the model.
#pragma once

#include <condition_variable>
#include <mutex>

#include "serve/answer.h"
#include "serve/metrics.h"

namespace stridewise::serve {

inline constexpr int kLongestQueue = 2 * kMostChoices;  ///< sequences that wait

class EngineLoop {
 public:
  /// Steps on the calling thread until `end`.
  void run(Batcher& batcher, const PoolShape& pool);
  void end();

  /// False if the queue is full. `arrival` is by `now_seconds`.
  bool submit(const std::shared_ptr<Answer>& answer, double arrival);

  Metrics metrics() const;

 private:
  Generation generation_of(const std::shared_ptr<Answer>& answer, size_t index, double arrival);

  mutable std::mutex mutex_;
  std::condition_variable has_news_;
  std::vector<Generation> arrived_;
  bool has_ended_ = false;
  Metrics metrics_;
};

}  // namespace stridewise::serve
