// Attention of single tokens: a new one in each of some sequences, and any drafted after it. A token's result
// has the same bits whatever else is in the step. A sequence lies in runs: a slot's two caches, or pages.
#pragma once

#include <span>

#include "backends/cpu/cache_basis.h"
#include "backends/cpu/kv_cache.h"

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
  std::span<const CacheRun> runs;       ///< token after token. The last of each ends with that token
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
  int begin;
  int turn;  ///< above 0 where earlier tokens read the same page
  int pair;
  int token;
  int end;
  float* partials;
};

/// The reads of one turn at one bundle, which all begin at one position.
struct SpanTask {
  int first_read;
  int reads;
  int begin;
  int end;  ///< the last that any of them has
};

/// The drafted tokens of one sequence.
struct DraftRun {
  int first_token;
  int tokens;
};

/// What recurrent layers need for drafts.
struct DraftBuffers {
  FloatRows states;  ///< [draft]: a copy that the running layer advances
  FloatRows inputs;  ///< [layer * tokens + drafted token]: the channels, then two numbers for each head
  int tokens = 0;
};

DraftBuffers take_draft_buffers(Arena& arena, const Architecture& architecture, int drafts, int tokens);

struct StepBuffers {
  SpanRead* reads = nullptr;
  SpanTask* tasks = nullptr;
  int* first_spans = nullptr;  ///< by token, and then the end: how many spans the tokens before it see
  float* partials = nullptr;   ///< [token][kv_head][span that it sees][group, head_dim + 2]
  DraftBuffers drafts;
};

/// For tokens that see at most `spans` spans each, and without room for drafts.
StepBuffers take_step_buffers(Arena& arena, const Architecture& architecture, int64_t tokens, int64_t spans);

/// Floats of scratch that each thread needs.
int64_t step_scratch_floats(const AttentionSpec& attention, const CacheWalk& walk);

class StepAttention final : public Attention {
 public:
  StepAttention(const StepBuffers& buffers, const CacheBasis& basis, const SequenceRuns& input,
                std::span<const int> first_runs, std::span<const DraftRun> drafts)
      : buffers_(buffers), basis_(basis), input_(input), first_runs_(first_runs), drafts_(drafts) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, const Queries& queries, const Activations& out) override;
  StateRun* list_state_runs(const Runtime& runtime, int first, int tokens, StateRun* runs) const override;

  /// The runs that bring the sequences' own states past the first `counts` tokens of each draft.
  StateRun* list_accepted_runs(const Runtime& runtime, std::span<const int> counts, StateRun* runs) const;

 private:
  StateRun state_run(const Runtime& runtime, int token) const;
  FloatRows kept_inputs(const Runtime& runtime, size_t draft) const;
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
  std::span<const int> first_runs_;   ///< by token, and then the end
  std::span<const DraftRun> drafts_;  ///< in rising order
  int task_count_ = 0;
  const AttentionSpec* listed_ = nullptr;  ///< what the tasks were listed for
};

}  // namespace stridewise::cpu
