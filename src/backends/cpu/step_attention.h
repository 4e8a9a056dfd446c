// Attention of one new token in each of some sequences. A sequence lies in runs: a slot's two caches, or
// pages.
#pragma once

#include <span>

#include "backends/cpu/cache_basis.h"
#include "backends/cpu/cache_walk.h"

namespace stridewise::cpu {

/// The first `length` positions of one slot of one cache.
struct CacheRun {
  int cache;
  int slot;
  int start;  ///< the place of the first in its sequence
  int length;
};

struct StepInput {
  std::span<const KvCache> caches;
  std::span<const CacheWalk> walks;  ///< by cache
  std::span<const CacheRun> runs;    ///< token after token. A token's last run ends with the token itself
  std::span<const int> first_runs;   ///< by token, and then the end
};

/// What one token sees in one span of one (slot, KV head) pair.
struct SpanRead {
  std::array<int, 4> bundle;  ///< the cache, the period, the span and the bundle in it: memory order
  int turn;                   ///< above 0 where earlier tokens read the same page
  int pair;
  int token;
  int begin;
  int end;
  float* partials;
};

/// The reads of one turn at one bundle.
struct SpanTask {
  int first_read;
  int reads;
  int begin;  ///< the positions that any of them sees
  int end;
};

struct StepBuffers {
  SpanRead* reads = nullptr;
  SpanTask* tasks = nullptr;
  int* first_spans = nullptr;  ///< by token, and then the end: how many spans the tokens before it see
  float* partials = nullptr;   ///< [token][kv_head][span that it sees][group, head_dim + 2]
};

/// For `tokens` sequences of at most `spans` spans each.
StepBuffers take_step_buffers(Arena& arena, const Architecture& architecture, int tokens, int64_t spans);

/// Floats of scratch that each thread needs.
int64_t step_scratch_floats(const Architecture& architecture, const CacheWalk& walk);

class StepAttention final : public Attention {
 public:
  StepAttention(const StepBuffers& buffers, const CacheBasis& basis, const StepInput& input)
      : buffers_(buffers), basis_(basis), input_(input) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
              const Activations& out) override;

 private:
  std::span<SpanRead> list_reads(const Architecture& architecture, int window) const;
  void list_tasks(std::span<SpanRead> reads);
  AttentionLane lane_of(const Runtime& runtime, const SpanRead& read, int index) const;
  void run_task(const Runtime& runtime, int index, FloatRows queries, float* scratch) const;
  void merge(const Runtime& runtime, int token, float* output) const;

  const StepBuffers& buffers_;
  const CacheBasis& basis_;
  StepInput input_;
  int task_count_ = 0;
  int listed_window_ = -1;  ///< the window that the tasks were listed for
};

}  // namespace stridewise::cpu
