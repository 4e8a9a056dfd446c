#include "backends/cpu/step_attention.h"

#include <tuple>

#include "backends/cpu/linear.h"

namespace stridewise::cpu {
namespace {

int64_t partial_floats(const AttentionSpec& spec) { return int64_t{spec.group_size()} * (spec.head_dim + 2); }

// Calls `visit(run, span, begin, end)` for each part of a span that the runs' last token sees. Where a cache
// wraps around, a span may have two.
template <typename Visit>
void each_visible_span(const Runtime& runtime, const SequenceRuns& input, std::span<const CacheRun> runs,
                       const Visit& visit) {
  const int window = runtime.attention().window;
  const int oldest = window > 0 ? runs.back().start + runs.back().length - window : 0;
  for (const CacheRun& run : runs) {
    for (int position = std::max(oldest - run.start, 0); position < run.length;) {
      const LayerCache& cache = input.cache_of(runtime, run.cache);
      const int in_ring = position % cache.ring;
      const int length = std::min(std::min(round_up(in_ring + 1, cache.walk.span), cache.ring) - in_ring,
                                  run.length - position);
      const int begin = position % cache.shape.positions;
      visit(run, begin / cache.walk.span, begin, begin + length);
      position += length;
    }
  }
}

}  // namespace

StepBuffers take_step_buffers(Arena& arena, const Architecture& architecture, int64_t tokens, int64_t spans) {
  const int64_t reads = saturating_product({tokens, architecture.kv_heads(), spans});
  const int64_t floats = architecture.most([](const LayerSpec& layer) {
    return int64_t{layer.attention.query_heads} * (layer.attention.head_dim + 2);
  });
  return {arena.take<SpanRead>({reads}), arena.take<SpanTask>({reads}), arena.take<int>({tokens + 1}),
          arena.take<float>({tokens, spans, floats})};
}

DraftBuffers take_draft_buffers(Arena& arena, const Architecture& architecture, int drafts, int tokens) {
  int64_t state = 0;
  int input = 0;
  for (const LayerSpec& layer : architecture.layers) {
    if (!layer.is_recurrent()) continue;
    state = std::max(state, state_floats(architecture, layer));
    input = std::max(input, architecture.channels(layer) + 2 * layer.delta.value_heads);
  }
  if (tokens == 0 || input == 0) return {};
  return {{arena.take<float>({std::min(drafts, tokens), state}), state},
          take_rows(arena, int64_t{architecture.depth()} * tokens, input),
          tokens};
}

int64_t step_scratch_floats(const AttentionSpec& attention, const CacheWalk& walk) {
  return partial_floats(attention) + kMostLanes +
         decode_scratch_floats(attention.head_dim, walk.span, walk.lanes);
}

void StepAttention::take_token(const Runtime& runtime, int token, const TokenHeads& heads) {
  queries_to_basis(runtime, basis_, heads.queries);
  if (heads.keys == nullptr) return;
  const CacheRun& run = runs_of(runtime, token).back();
  keys_and_values_to_basis(runtime, basis_, heads);
  input_.caches[run.cache].store(runtime, run.slot, run.length - 1, heads);
}

// A state lies with the last run whose cache has states, and moves on when a page begins.
StateRun StepAttention::state_run(const Runtime& runtime, int token) const {
  const std::span<const CacheRun> own = runs_of(runtime, token);
  float* last = input_.state_of(runtime, own.back());
  const bool goes_on = last != nullptr && own.back().length > 1;
  float* before = goes_on ? last : own.size() > 1 ? input_.state_of(runtime, own.end()[-2]) : nullptr;
  return {0, token, 1, before, last != nullptr ? last : before};
}

FloatRows StepAttention::kept_inputs(const Runtime& runtime, size_t draft) const {
  int row = runtime.layer * buffers_.drafts.tokens;
  for (const DraftRun& earlier : drafts_.first(draft)) row += earlier.tokens;
  return buffers_.drafts.inputs.from_row(row);
}

StateRun* StepAttention::list_state_runs(const Runtime& runtime, int first, int tokens,
                                         StateRun* runs) const {
  size_t draft = 0;
  for (int token = 0; token < tokens; token += runs++->tokens) {
    *runs = state_run(runtime, token);
    if (draft < drafts_.size() && drafts_[draft].first_token == token) {
      *runs = {1,
               token,
               drafts_[draft].tokens,
               runs->from,
               buffers_.drafts.states.row(static_cast<int>(draft)),
               kept_inputs(runtime, draft)};
      ++draft;
    }
    runs->first += first;
  }
  return runs;
}

StateRun* StepAttention::list_accepted_runs(const Runtime& runtime, std::span<const int> counts,
                                            StateRun* runs) const {
  for (size_t draft = 0; draft < drafts_.size(); ++draft) {
    if (counts[draft] == 0) continue;
    *runs = state_run(runtime, drafts_[draft].first_token);
    runs->tokens = counts[draft];
    runs++->kept_inputs = kept_inputs(runtime, draft);
  }
  return runs;
}

std::span<SpanRead> StepAttention::list_reads(const Runtime& runtime) const {
  const int heads = runtime.attention().kv_heads;
  size_t count = 0;
  for (int token = 0; token + 1 < std::ssize(first_runs_); ++token) {
    for (int head = 0; head < heads; ++head) {
      each_visible_span(
          runtime, input_, runs_of(runtime, token), [&](const CacheRun& run, int span, int begin, int end) {
            const LayerCache& cache = input_.cache_of(runtime, run.cache);
            const CacheWalk& walk = cache.walk;
            const int pair =
                walk.heads_inside ? run.slot * heads + head : head * cache.shape.slots + run.slot;
            buffers_.reads[count] = {{run.cache, pair / walk.period, span, pair % walk.period / walk.lanes},
                                     begin,
                                     0,
                                     pair,
                                     token,
                                     end,
                                     buffers_.partials + count * partial_floats(runtime.attention())};
            ++count;
          });
    }
    buffers_.first_spans[token + 1] = static_cast<int>(count / heads);
  }
  return {buffers_.reads, count};
}

// In memory order. A pair has one lane of a task, so tokens that share a page take turns, while it is in the
// processor's cache. Reads that begin apart get tasks apart, since the beginning decides the order of sums.
void StepAttention::list_tasks(std::span<SpanRead> reads) {
  const auto place = [](const SpanRead& read) {
    return std::tie(read.bundle, read.begin, read.turn, read.pair, read.token);
  };
  const auto follows_alike = [&](int i) {
    return i > 0 && reads[i].bundle == reads[i - 1].bundle && reads[i].begin == reads[i - 1].begin;
  };
  std::ranges::sort(reads, {}, place);
  for (int i = 1; i < std::ssize(reads); ++i) {
    if (follows_alike(i) && reads[i].pair == reads[i - 1].pair) reads[i].turn = reads[i - 1].turn + 1;
  }
  if (!std::ranges::is_sorted(reads, {}, place)) std::ranges::sort(reads, {}, place);
  task_count_ = 0;
  for (int i = 0; i < std::ssize(reads); ++i) {
    const SpanRead& read = reads[i];
    if (!follows_alike(i) || read.turn != reads[i - 1].turn)
      buffers_.tasks[task_count_++] = {i, 0, read.begin, read.end};
    SpanTask& task = buffers_.tasks[task_count_ - 1];
    ++task.reads;
    task.end = std::max(task.end, read.end);
  }
}

// Lane `index` of the read's bundle, seeing nothing yet.
AttentionLane StepAttention::lane_of(const Runtime& runtime, const SpanRead& read, int index) const {
  const auto [cache, period, span, bundle] = read.bundle;
  const CacheWalk& walk = input_.cache_of(runtime, cache).walk;
  const int heads = runtime.attention().kv_heads;
  const int slots = input_.cache_of(runtime, cache).shape.slots;
  const int pair = period * walk.period + bundle * walk.lanes + index;
  return {.slot = walk.heads_inside ? pair / heads : pair % slots,
          .head = walk.heads_inside ? pair % heads : pair / slots};
}

void StepAttention::run_task(const Runtime& runtime, int index, FloatRows queries, float* scratch) const {
  const AttentionSpec& spec = runtime.attention();
  const SpanTask& task = buffers_.tasks[index];
  const std::span<const SpanRead> reads(buffers_.reads + task.first_read, task.reads);
  const auto [cache, period, span, bundle] = reads.front().bundle;
  const CacheWalk& walk = input_.cache_of(runtime, cache).walk;
  DecodeAttention attention = {.keys = &input_.cache_of(runtime, cache).keys,
                               .values = &input_.cache_of(runtime, cache).values,
                               .key_walk = walk.keys,
                               .value_walk = walk.values,
                               .first_position = task.begin,
                               .positions = task.end - task.begin,
                               .group = spec.group_size(),
                               .rule = score_rule(spec),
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
            queries.row(read.token) + lane.head * attention.group * spec.head_dim,
            read.partials};
  }
  if (index + 1 < task_count_) {
    const SpanTask& next = buffers_.tasks[index + 1];
    const SpanRead& read = buffers_.reads[next.first_read];
    const AttentionLane lane = lane_of(runtime, read, 0);
    const LayerCache& next_cache = input_.cache_of(runtime, read.bundle[0]);
    attention.next_keys = next_cache.keys.at(lane.slot, next.begin, lane.head);
    if (next_cache.shape.orders.are_apart())
      attention.next_values = next_cache.values.at(lane.slot, next.begin, lane.head);
  }
  runtime.kernels.attend_decode(attention, scratch + round_up<int64_t>(partial_floats(spec), kMostLanes));
}

// Joins a token's spans through their top scores and sums.
void StepAttention::merge(const Runtime& runtime, int token, const float* sinks, float* output) const {
  const AttentionSpec& spec = runtime.attention();
  const int dims = spec.head_dim;
  const int64_t stride = partial_floats(spec);
  const int spans = buffers_.first_spans[token + 1] - buffers_.first_spans[token];
  const float* partials = buffers_.partials + stride * buffers_.first_spans[token] * spec.kv_heads;
  for (int head = 0; head < spec.kv_heads; ++head, partials += spans * stride) {
    for (int member = 0; member < spec.group_size(); ++member, output += dims) {
      const float* sink = sinks != nullptr ? sinks + head * spec.group_size() + member : nullptr;
      runtime.kernels.merge_partials({partials + member * (dims + 2), spans, stride, sink}, dims, output);
    }
  }
}

void StepAttention::attend(const Runtime& runtime, const Queries& queries, const Activations& out) {
  const AttentionSpec& spec = runtime.attention();
  const auto sizes = [](const AttentionSpec& of) {
    return std::array{of.window, of.query_heads, of.kv_heads, of.head_dim};
  };
  if (listed_ == nullptr || sizes(*listed_) != sizes(spec)) list_tasks(list_reads(runtime));
  listed_ = &spec;

  runtime.pool.run(task_count_, [&](int index, int thread) {
    run_task(runtime, index, queries.rows, runtime.scratch.row(thread));
  });
  for_each_token(runtime, queries.tokens, [&](int token, float* output) {
    merge(runtime, token, queries.sinks, output);
    output_from_basis(runtime, basis_, output);
    set_input(runtime, output, spec.query_width(), out, token);
  });
}

}  // namespace stridewise::cpu
