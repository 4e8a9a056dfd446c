#include "backends/cpu/step_attention.h"

#include <limits>

#include "backends/cpu/linear.h"

namespace stridewise::cpu {
namespace {

// The first position of a cache that the slot's newest token sees; its length if it sees none.
int first_visible(const SlotState& slot, int cache, int window) {
  const int oldest = window > 0 ? slot.position() - window : 0;
  return std::clamp(oldest - (cache == kArCache ? slot.lengths[kPrefillCache] : 0), 0, slot.lengths[cache]);
}

int64_t partial_floats(const Architecture& architecture) {
  return int64_t{architecture.group_size()} * (architecture.head_dim + 2);
}

}  // namespace

StepBuffers take_step_buffers(Arena& arena, const Architecture& architecture,
                              const std::array<CacheWalk, 2>& walks, int slots) {
  int64_t tasks = 0;
  for (const CacheWalk& walk : walks) tasks += saturating_product({walk.periods, walk.bundles, walk.spans});
  const int64_t spans = int64_t{walks[kPrefillCache].spans} + walks[kArCache].spans;
  return {walks, arena.take<SpanTask>({tasks}),
          arena.take<float>({slots, architecture.kv_heads, spans, partial_floats(architecture)})};
}

void StepAttention::take_token(const Runtime& runtime, int token, const TokenHeads& heads) {
  const int slot = slot_of_token_[token];
  const int position = slots_[slot].lengths[kArCache] - 1;
  queries_to_basis(runtime, basis_, heads.queries);
  keys_and_values_to_basis(runtime, basis_, heads);
  runtime.kernels.store_in_cache(caches_[kArCache].keys[runtime.layer], slot, position, heads.keys);
  runtime.kernels.store_in_cache(caches_[kArCache].values[runtime.layer], slot, position, heads.values);
}

AttentionLane StepAttention::lane_of(const Runtime& runtime, int cache, int pair) const {
  const int heads = runtime.architecture.kv_heads;
  const int slots = static_cast<int>(slots_.size());
  const bool heads_inside = buffers_.walks[cache].heads_inside;
  const int slot = heads_inside ? pair / heads : pair % slots;
  return {.slot = slot,
          .head = heads_inside ? pair % heads : pair / slots,
          .begin = first_visible(slots_[slot], cache, runtime.architecture.window(runtime.layer)),
          .end = slots_[slot].lengths[cache]};
}

float* StepAttention::partials_of(const Architecture& architecture, int slot, int head, int cache,
                                  int span) const {
  const int64_t prefill_spans = buffers_.walks[kPrefillCache].spans;
  const int64_t spans = prefill_spans + buffers_.walks[kArCache].spans;
  const int64_t index =
      (int64_t{slot} * architecture.kv_heads + head) * spans + (cache == kArCache ? prefill_spans : 0) + span;
  return buffers_.partials + index * partial_floats(architecture);
}

// In memory order, and with no task for a span that none of its pairs sees.
void StepAttention::list_tasks(const Runtime& runtime) {
  task_count_ = 0;
  for (const int cache : {kPrefillCache, kArCache}) {
    const CacheWalk& walk = buffers_.walks[cache];
    for (int period_start = 0; period_start < walk.periods * walk.period; period_start += walk.period) {
      for (int span = 0; span < walk.spans; ++span) {
        for (int first = 0; first < walk.period; first += walk.lanes) {
          SpanTask task = {cache,
                           period_start + first,
                           std::min(walk.lanes, walk.period - first),
                           span,
                           std::numeric_limits<int>::max(),
                           0};
          for (int pair = task.first_pair; pair < task.first_pair + task.pairs; ++pair) {
            const AttentionLane lane = lane_of(runtime, cache, pair);
            const int begin = std::max(lane.begin, span * walk.span);
            const int end = std::min(lane.end, (span + 1) * walk.span);
            if (begin >= end) continue;
            task.begin = std::min(task.begin, begin);
            task.end = std::max(task.end, end);
          }
          if (task.begin < task.end) buffers_.tasks[task_count_++] = task;
        }
      }
    }
  }
}

void StepAttention::run_task(const Runtime& runtime, int index, FloatRows queries, float* scratch) const {
  const Architecture& architecture = runtime.architecture;
  const SpanTask& task = buffers_.tasks[index];
  const CacheWalk& walk = buffers_.walks[task.cache];
  DecodeAttention attention = {.keys = &caches_[task.cache].keys[runtime.layer],
                               .values = &caches_[task.cache].values[runtime.layer],
                               .key_walk = walk.keys,
                               .value_walk = walk.values,
                               .first_position = task.begin,
                               .positions = task.end - task.begin,
                               .group = architecture.group_size(),
                               .rule = score_rule(architecture),
                               .lane_count = task.pairs};
  for (int i = 0; i < task.pairs; ++i) {
    AttentionLane& lane = attention.lanes[i] = lane_of(runtime, task.cache, task.first_pair + i);
    // An empty slot in a bundle borrows a query, and all its scores are masked.
    lane.queries = queries.row(std::max(slots_[lane.slot].token, 0)) +
                   lane.head * attention.group * architecture.head_dim;
    lane.partials = partials_of(architecture, lane.slot, lane.head, task.cache, task.span);
  }
  if (index + 1 < task_count_) {
    const SpanTask& next = buffers_.tasks[index + 1];
    const AttentionLane lane = lane_of(runtime, next.cache, next.first_pair);
    const KvCache& cache = caches_[next.cache];
    attention.next_keys = cache.keys[runtime.layer].at(lane.slot, next.begin, lane.head);
    if (cache.shape.orders.are_apart())
      attention.next_values = cache.values[runtime.layer].at(lane.slot, next.begin, lane.head);
  }
  runtime.kernels.attend_decode(attention, scratch);
}

// Joins the spans of both caches through their top scores and sums.
void StepAttention::merge(const Runtime& runtime, int slot, float* output) const {
  const Architecture& architecture = runtime.architecture;
  const int dims = architecture.head_dim;
  std::array<PartialRun, 2> runs;
  std::array<int, 2> first_spans{};
  for (const int cache : {kPrefillCache, kArCache}) {
    const int span = buffers_.walks[cache].span;
    const int begin = first_visible(slots_[slot], cache, architecture.window(runtime.layer));
    const int end = slots_[slot].lengths[cache];
    first_spans[cache] = begin / span;
    runs[cache] = {.count = begin < end ? ceil_div(end, span) - begin / span : 0,
                   .stride = partial_floats(architecture)};
  }
  for (int head = 0; head < architecture.kv_heads; ++head) {
    for (int member = 0; member < architecture.group_size(); ++member, output += dims) {
      for (const int cache : {kPrefillCache, kArCache}) {
        runs[cache].first =
            partials_of(architecture, slot, head, cache, first_spans[cache]) + member * (dims + 2);
      }
      runtime.kernels.merge_partials(runs, dims, output);
    }
  }
}

void StepAttention::attend(const Runtime& runtime, int /*first*/, int tokens, FloatRows queries,
                           const Activations& out) {
  const int window = runtime.architecture.window(runtime.layer);
  if (window != listed_window_) list_tasks(runtime);
  listed_window_ = window;
  runtime.pool.run(task_count_, [&](int index, int thread) {
    run_task(runtime, index, queries, runtime.scratch.row(thread));
  });
  for_each_token(runtime, tokens, [&](int token, float* output) {
    merge(runtime, slot_of_token_[token], output);
    output_from_basis(runtime, basis_, output);
    set_input(runtime, output, runtime.architecture.query_width(), out, token);
  });
}

}  // namespace stridewise::cpu
