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

/// Where sequences lie.
struct SequenceRuns {
  std::span<const KvCache> caches;
  std::span<const CacheRun> runs;       ///< sequence after sequence. Its last run ends with its newest token
  std::span<const CacheRun> near_runs;  ///< the same for the layers of limited reach

  /// Those of `runtime.layer`, from `begin` to `end`.
  std::span<const CacheRun> in_layer(const Runtime& runtime, int begin, int end) const {
    return (runtime.spec().reach() > 0 ? near_runs : runs).subspan(begin, end - begin);
  }
  const LayerCache& cache_of(const Runtime& runtime, int cache) const {
    return caches[cache].layers[runtime.layer];
  }

  /// In a recurrent layer; null if the run's cache holds no states.
  float* state_of(const Runtime& runtime, const CacheRun& run) const {
    return cache_of(runtime, run.cache).states.row(run.slot);
  }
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
int64_t step_scratch_floats(const AttentionSpec& attention, const CacheWalk& walk);

class StepAttention final : public Attention {
 public:
  StepAttention(const StepBuffers& buffers, const CacheBasis& basis, const SequenceRuns& input,
                std::span<const int> first_runs)
      : buffers_(buffers), basis_(basis), input_(input), first_runs_(first_runs) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, const Queries& queries, const Activations& out) override;
  StateRun* list_state_runs(const Runtime& runtime, int first, int tokens, StateRun* runs) const override;

 private:
  std::span<SpanRead> list_reads(const Runtime& runtime) const;
  std::span<const CacheRun> runs_of(const Runtime& runtime, int token) const {
    return input_.in_layer(runtime, first_runs_[token], first_runs_[token + 1]);
  }
  void list_tasks(std::span<SpanRead> reads);
  AttentionLane lane_of(const Runtime& runtime, const SpanRead& read, int index) const;
  void run_task(const Runtime& runtime, int index, FloatRows queries, float* scratch) const;
  void merge(const Runtime& runtime, int token, const float* sinks, float* output) const;

  const StepBuffers& buffers_;
  const CacheBasis& basis_;
  SequenceRuns input_;
  std::span<const int> first_runs_;  ///< by token, and then the end
  int task_count_ = 0;
  const AttentionSpec* listed_ = nullptr;  ///< what the tasks were listed for
};

}  // namespace stridewise::cpu
