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
  return {.capacity = capacity,
          .key_tile = settings.attention == AttentionChoice::dot_product ? capacity : kKeyTile,
          .keys = arena.take<float>({capacity, architecture.kv_width()}),
          .values = arena.take<float>({capacity, architecture.kv_width()}),
          .scales = arena.take<float>({architecture.kv_heads, 2, capacity}),
          .outputs = take_rows(arena, chunk_tokens, architecture.query_width())};
}

void keep_for_prompt(const Runtime& runtime, const PromptBuffers& buffers, bool int16, int position,
                     const TokenHeads& heads) {
  const int dims = runtime.architecture.head_dim;
  for (int64_t head = 0; head < runtime.architecture.kv_heads; ++head) {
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

void attend_prompt(const Runtime& runtime, const PromptBuffers& buffers, bool int16, int first, int tokens,
                   FloatRows queries) {
  const Architecture& architecture = runtime.architecture;
  const int group = architecture.group_size();
  const int dims = architecture.head_dim;
  const int blocks = ceil_div(tokens * group, kQueryBlock);
  runtime.pool.run(architecture.kv_heads * blocks, [&](int task, int thread) {
    const int64_t head = task % architecture.kv_heads;
    const int first_query = task / architecture.kv_heads * kQueryBlock;
    const PrefillAttention block = {
        .queries = {queries.data + head * group * dims, queries.stride},
        .out = {buffers.outputs.data + head * group * dims, buffers.outputs.stride},
        .first_position = first,
        .first_query = first_query,
        .query_count = std::min(kQueryBlock, tokens * group - first_query),
        .group = group,
        .head_dim = dims,
        .keys = buffers.keys + head * buffers.capacity * dims,
        .values = buffers.values + head * buffers.capacity * dims,
        .window = architecture.window(runtime.layer),
        .key_tile = buffers.key_tile,
        .rule = score_rule(architecture),
        .codes = int16 ? int16_head(buffers, head, dims) : Int16Head{}};
    runtime.kernels.attend_prefill(block, runtime.scratch.row(thread));
  });
}

void PromptAttention::take_token(const Runtime& runtime, int token, const TokenHeads& heads) {
  keep_for_prompt(runtime, buffers_, int16_, token, heads);
  keys_and_values_to_basis(runtime, basis_, heads);
  cache_.store(runtime, 0, token, heads);
}

void PromptAttention::attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
                             const Activations& out) {
  attend_prompt(runtime, buffers_, int16_, first, tokens, queries);
  for_each_token(runtime, tokens, [&](int token, float*) {
    set_input(runtime, buffers_.outputs.row(token), runtime.architecture.query_width(), out, token);
  });
}

}  // namespace stridewise::cpu
