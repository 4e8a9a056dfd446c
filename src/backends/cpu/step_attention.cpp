#include "backends/cpu/step_attention.h"

#include <tuple>

#include "backends/cpu/linear.h"

namespace stridewise::cpu {
namespace {

int64_t partial_floats(const Architecture& architecture) {
  return int64_t{architecture.group_size()} * (architecture.head_dim + 2);
}

// Calls `visit(run, span, begin, end)` for each span of which the runs' last token sees something.
template <typename Visit>
void each_visible_span(std::span<const CacheRun> runs, std::span<const CacheWalk> walks, int window,
                       const Visit& visit) {
  const int oldest = window > 0 ? runs.back().start + runs.back().length - window : 0;
  for (const CacheRun& run : runs) {
    const int size = walks[run.cache].span;
    for (int begin = std::max(oldest - run.start, 0); begin < run.length; begin = round_up(begin + 1, size))
      visit(run, begin / size, begin, std::min(round_up(begin + 1, size), run.length));
  }
}

}  // namespace

StepBuffers take_step_buffers(Arena& arena, const Architecture& architecture, int tokens, int64_t spans) {
  const int64_t reads = saturating_product({tokens, architecture.kv_heads, spans});
  return {arena.take<SpanRead>({reads}), arena.take<SpanTask>({reads}),
          arena.take<int>({int64_t{tokens} + 1}), arena.take<float>({reads, partial_floats(architecture)})};
}

int64_t step_scratch_floats(const Architecture& architecture, const CacheWalk& walk) {
  return partial_floats(architecture) + kMostLanes +
         decode_scratch_floats(architecture.head_dim, walk.span, walk.lanes);
}

void StepAttention::take_token(const Runtime& runtime, int token, const TokenHeads& heads) {
  const CacheRun& run = input_.runs[input_.first_runs[token + 1] - 1];
  queries_to_basis(runtime, basis_, heads.queries);
  keys_and_values_to_basis(runtime, basis_, heads);
  input_.caches[run.cache].store(runtime, run.slot, run.length - 1, heads);
}

std::span<SpanRead> StepAttention::list_reads(const Architecture& architecture, int window) const {
  const int heads = architecture.kv_heads;
  size_t count = 0;
  for (int token = 0; token + 1 < std::ssize(input_.first_runs); ++token) {
    const auto runs = input_.runs.first(input_.first_runs[token + 1]).subspan(input_.first_runs[token]);
    for (int head = 0; head < heads; ++head) {
      each_visible_span(runs, input_.walks, window, [&](const CacheRun& run, int span, int begin, int end) {
        const CacheWalk& walk = input_.walks[run.cache];
        const int pair = walk.heads_inside ? run.slot * heads + head
                                           : head * input_.caches[run.cache].shape.slots + run.slot;
        buffers_.reads[count] = {{run.cache, pair / walk.period, span, pair % walk.period / walk.lanes},
                                 0,
                                 pair,
                                 token,
                                 begin,
                                 end,
                                 buffers_.partials + count * partial_floats(architecture)};
        ++count;
      });
    }
    buffers_.first_spans[token + 1] = static_cast<int>(count / heads);
  }
  return {buffers_.reads, count};
}

// In memory order. A pair has one lane of a task, so tokens that share a page take turns.
void StepAttention::list_tasks(std::span<SpanRead> reads) {
  const auto place = [](const SpanRead& read) {
    return std::tie(read.bundle, read.turn, read.pair, read.token);
  };
  std::ranges::sort(reads, {}, place);
  for (size_t i = 1; i < reads.size(); ++i) {
    if (reads[i].bundle == reads[i - 1].bundle && reads[i].pair == reads[i - 1].pair)
      reads[i].turn = reads[i - 1].turn + 1;
  }
  if (!std::ranges::is_sorted(reads, {}, place)) std::ranges::sort(reads, {}, place);
  task_count_ = 0;
  for (int i = 0; i < std::ssize(reads); ++i) {
    const SpanRead& read = reads[i];
    if (i == 0 || read.bundle != reads[i - 1].bundle || read.turn != reads[i - 1].turn)
      buffers_.tasks[task_count_++] = {i, 0, read.begin, read.end};
    SpanTask& task = buffers_.tasks[task_count_ - 1];
    task = {task.first_read, task.reads + 1, std::min(task.begin, read.begin), std::max(task.end, read.end)};
  }
}

// Lane `index` of the read's bundle, seeing nothing yet.
AttentionLane StepAttention::lane_of(const Runtime& runtime, const SpanRead& read, int index) const {
  const auto [cache, period, span, bundle] = read.bundle;
  const CacheWalk& walk = input_.walks[cache];
  const int heads = runtime.architecture.kv_heads;
  const int slots = input_.caches[cache].shape.slots;
  const int pair = period * walk.period + bundle * walk.lanes + index;
  return {.slot = walk.heads_inside ? pair / heads : pair % slots,
          .head = walk.heads_inside ? pair % heads : pair / slots};
}

void StepAttention::run_task(const Runtime& runtime, int index, FloatRows queries, float* scratch) const {
  const Architecture& architecture = runtime.architecture;
  const SpanTask& task = buffers_.tasks[index];
  const std::span<const SpanRead> reads(buffers_.reads + task.first_read, task.reads);
  const auto [cache, period, span, bundle] = reads.front().bundle;
  const CacheWalk& walk = input_.walks[cache];
  DecodeAttention attention = {.keys = &input_.caches[cache].keys[runtime.layer],
                               .values = &input_.caches[cache].values[runtime.layer],
                               .key_walk = walk.keys,
                               .value_walk = walk.values,
                               .first_position = task.begin,
                               .positions = task.end - task.begin,
                               .group = architecture.group_size(),
                               .rule = score_rule(architecture),
                               .lane_count = std::min(walk.lanes, walk.period - bundle * walk.lanes)};
  // A lane that nobody reads borrows a query. All its scores are masked, and its results go to scratch.
  for (int i = 0; i < attention.lane_count; ++i) {
    AttentionLane& lane = attention.lanes[i] = lane_of(runtime, reads.front(), i);
    lane.queries = queries.data;
    lane.partials = scratch;
  }
  for (const SpanRead& read : reads) {
    AttentionLane& lane = attention.lanes[read.pair % walk.period % walk.lanes];
    lane = {lane.slot,
            lane.head,
            read.begin,
            read.end,
            queries.row(read.token) + lane.head * attention.group * architecture.head_dim,
            read.partials};
  }
  if (index + 1 < task_count_) {
    const SpanTask& next = buffers_.tasks[index + 1];
    const SpanRead& read = buffers_.reads[next.first_read];
    const AttentionLane lane = lane_of(runtime, read, 0);
    const KvCache& next_cache = input_.caches[read.bundle[0]];
    attention.next_keys = next_cache.keys[runtime.layer].at(lane.slot, next.begin, lane.head);
    if (next_cache.shape.orders.are_apart())
      attention.next_values = next_cache.values[runtime.layer].at(lane.slot, next.begin, lane.head);
  }
  runtime.kernels.attend_decode(attention,
                                scratch + round_up<int64_t>(partial_floats(architecture), kMostLanes));
}

// Joins a token's spans through their top scores and sums.
void StepAttention::merge(const Runtime& runtime, int token, float* output) const {
  const Architecture& architecture = runtime.architecture;
  const int dims = architecture.head_dim;
  const int64_t stride = partial_floats(architecture);
  const int spans = buffers_.first_spans[token + 1] - buffers_.first_spans[token];
  const float* partials = buffers_.partials + stride * buffers_.first_spans[token] * architecture.kv_heads;
  for (int head = 0; head < architecture.kv_heads; ++head, partials += spans * stride) {
    for (int member = 0; member < architecture.group_size(); ++member, output += dims)
      runtime.kernels.merge_partials({partials + member * (dims + 2), spans, stride}, dims, output);
  }
}

void StepAttention::attend(const Runtime& runtime, int /*first*/, int tokens, FloatRows queries,
                           const Activations& out) {
  const int window = runtime.architecture.window(runtime.layer);
  if (window != listed_window_) list_tasks(list_reads(runtime.architecture, window));
  listed_window_ = window;
  runtime.pool.run(task_count_, [&](int index, int thread) {
    run_task(runtime, index, queries, runtime.scratch.row(thread));
  });
  for_each_token(runtime, tokens, [&](int token, float* output) {
    merge(runtime, token, output);
    output_from_basis(runtime, basis_, output);
    set_input(runtime, output, runtime.architecture.query_width(), out, token);
  });
}

}  // namespace stridewise::cpu
