// What every part of the forward pass works with.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "backends/cpu/arena.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "backends/instrumented.h"
#include "base/clock.h"
#include "base/numbers.h"

namespace stridewise::cpu {

struct Runtime {
  const Architecture& architecture;
  const Kernels& kernels;
  ThreadPool& pool;
  FloatRows scratch;  ///< a row for each thread
  std::vector<TraceSpan>* trace = nullptr;
  int layer = -1;  ///< the one running; -1 outside the layers

  const LayerSpec& spec() const { return architecture.layers[layer]; }
  const AttentionSpec& attention() const { return spec().attention; }
};

/// Records its own lifetime in the trace, if one is being taken.
class TraceScope {
 public:
  TraceScope(const Runtime& runtime, std::string_view operation)
      : trace_(runtime.trace),
        pool_(runtime.pool),
        span_{operation, runtime.layer, trace_ != nullptr ? now_seconds() : 0, 0, pool_.tasks_run()} {}
  ~TraceScope() {
    if (trace_ == nullptr) return;
    span_.end = now_seconds();
    span_.tasks = pool_.tasks_run() - span_.tasks;
    trace_->push_back(span_);
  }
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;

 private:
  std::vector<TraceSpan>* trace_;
  const ThreadPool& pool_;
  TraceSpan span_;
};

/// Calls `body(token, scratch)` for light work on each token. A few tokens are not worth a second thread.
template <typename Body>
void for_each_token(const Runtime& runtime, int tokens, const Body& body) {
  constexpr int kTokensPerTask = 4;
  runtime.pool.run(ceil_div(tokens, kTokensPerTask), [&](int task, int thread) {
    const int end = std::min((task + 1) * kTokensPerTask, tokens);
    for (int token = task * kTokensPerTask; token < end; ++token) body(token, runtime.scratch.row(thread));
  });
}

/// A width rounded up to whole blocks. Rows of activations are this wide, with zeros in the padding.
constexpr int padded(int width) { return round_up(width, kBlockColumns); }

inline FloatRows take_rows(Arena& arena, int64_t rows, int width) {
  return {arena.take<float>({rows, padded(width)}), padded(width)};
}

}  // namespace stridewise::cpu
