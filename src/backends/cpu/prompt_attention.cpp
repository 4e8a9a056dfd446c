#include "backends/cpu/prompt_attention.h"

#include "backends/cpu/linear.h"

namespace stridewise::cpu {
namespace {

Int16Head int16_head(const PromptBuffers& buffers, int64_t head, int dims) {
  const int64_t offset = head * buffers.capacity * dims;
  return {.keys = reinterpret_cast<int16_t*>(buffers.keys) + offset,
          .values = reinterpret_cast<int16_t*>(buffers.values) + offset,
          .key_scales = buffers.scales + 2 * head * buffers.capacity,
          .value_scales = buffers.scales + (2 * head + 1) * buffers.capacity};
}

}  // namespace

PromptBuffers take_prompt_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings, int64_t chunk_tokens) {
  const int capacity = round_up(settings.prefill_capacity, 2);
  const int kv_width = architecture.most([](const LayerSpec& layer) { return layer.attention.kv_width(); });
  return {.capacity = capacity,
          .key_tile = settings.attention == AttentionChoice::dot_product ? capacity : kKeyTile,
          .keys = arena.take<float>({capacity, kv_width}),
          .values = arena.take<float>({capacity, kv_width}),
          .scales = arena.take<float>({architecture.kv_heads(), 2, capacity}),
          .outputs = take_rows(arena, chunk_tokens, architecture.most([](const LayerSpec& layer) {
            return layer.attention.query_width();
          }))};
}

void keep_for_prompt(const Runtime& runtime, const PromptBuffers& buffers, bool int16, int position,
                     const TokenHeads& heads) {
  const int dims = runtime.attention().head_dim;
  for (int64_t head = 0; head < runtime.attention().kv_heads; ++head) {
    const float* key = heads.keys + head * dims;
    const float* value = heads.values + head * dims;
    if (int16) {
      runtime.kernels.store_int16(int16_head(buffers, head, dims), position, dims, key, value);
    } else {
      const int64_t offset = (head * buffers.capacity + position) * dims;
      std::copy_n(key, dims, buffers.keys + offset);
      std::copy_n(value, dims, buffers.values + offset);
    }
  }
}

int oldest_read(const AttentionSpec& attention, int position) {
  return attention.window > 0 ? std::max(position - attention.window, 0) / 2 * 2 : 0;
}

void attend_prompt(const Runtime& runtime, const PromptBuffers& buffers, bool int16, const Queries& queries) {
  const AttentionSpec& spec = runtime.attention();
  const int tokens = queries.tokens;
  const int group = spec.group_size();
  const int dims = spec.head_dim;
  const int blocks = ceil_div(tokens * group, kQueryBlock);
  runtime.pool.run(spec.kv_heads * blocks, [&](int task, int thread) {
    const int64_t head = task % spec.kv_heads;
    const int first_query = task / spec.kv_heads * kQueryBlock;
    const PrefillAttention block = {
        .queries = queries.rows.from_column(head * group * dims),
        .out = buffers.outputs.from_column(head * group * dims),
        .first_position = queries.first,
        .first_query = first_query,
        .query_count = std::min(kQueryBlock, tokens * group - first_query),
        .group = group,
        .head_dim = dims,
        .keys = buffers.keys + head * buffers.capacity * dims,
        .values = buffers.values + head * buffers.capacity * dims,
        .window = spec.window,
        .key_tile = buffers.key_tile,
        .rule = score_rule(spec),
        .codes = int16 ? int16_head(buffers, head, dims) : Int16Head{},
        .sinks = queries.sinks != nullptr ? queries.sinks + head * group : nullptr};
    runtime.kernels.attend_prefill(block, runtime.scratch.row(thread));
  });
}

void PromptAttention::take_token(const Runtime& runtime, int token, const TokenHeads& heads) {
  if (heads.keys == nullptr) return queries_to_basis(runtime, basis_, heads.queries);
  keep_for_prompt(runtime, buffers_, int16_, token, heads);
  if (token < length_ - cache_.layers[runtime.layer].shape.positions) return;  // a later one takes its place
  keys_and_values_to_basis(runtime, basis_, heads);
  cache_.store(runtime, 0, token, heads);
}

void PromptAttention::attend(const Runtime& runtime, const Queries& queries, const Activations& out) {
  const AttentionSpec& spec = runtime.attention();
  // A layer without keys of its own runs for the last token only, whose window the owner's cache still holds.
  const bool reads_cache = spec.cache_owner >= 0;
  const int oldest = oldest_read(spec, queries.first);
  for_each_token(runtime, reads_cache ? length_ - oldest : 0, [&](int index, float* scratch) {
    const TokenHeads heads = {.keys = scratch, .values = scratch + spec.kv_width()};
    cache_.load(runtime, 0, oldest + index, heads);
    keep_for_prompt(runtime, buffers_, int16_, oldest + index, heads);
  });
  attend_prompt(runtime, buffers_, int16_, queries);
  for_each_token(runtime, queries.tokens, [&](int token, float*) {
    if (reads_cache) output_from_basis(runtime, basis_, buffers_.outputs.row(token));
    set_input(runtime, buffers_.outputs.row(token), spec.query_width(), out, token);
  });
}

StateRun* PromptAttention::list_state_runs(const Runtime& runtime, int first, int tokens,
                                           StateRun* runs) const {
  float* state = cache_.layers[runtime.layer].states.data;
  *runs = {0, first, tokens, first > 0 ? state : nullptr, state};
  return runs + 1;
}

}  // namespace stridewise::cpu
