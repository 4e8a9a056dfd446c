// The projections around both kinds of attention.
#include <cmath>

#include "backends/cpu/chunk.h"

namespace stridewise::cpu {
namespace {

const Linear kNoLinear;

void normalize_heads(const Runtime& runtime, const NormWeights& norm, int heads, int dims, float* x) {
  for (int head = 0; head < heads; ++head, x += dims)
    runtime.kernels.normalize(x, norm, runtime.architecture.norm_epsilon, dims, x);
}

// The heads' norm, then RoPE.
void place_heads(const Chunk& chunk, int token, Role norm, int heads, float* x) {
  const Runtime& runtime = chunk.runtime;
  const AttentionSpec& spec = runtime.attention();
  if (spec.qk_norm == HeadNorm::each_head)
    normalize_heads(runtime, chunk.weights.vector(norm), heads, spec.head_dim, x);
  if (spec.qk_norm == HeadNorm::all_heads)
    normalize_heads(runtime, chunk.weights.vector(norm), 1, heads * spec.head_dim, x);
  if (spec.rope < 0) return;
  const Rope& rope = runtime.architecture.ropes[spec.rope];
  const float* turns =
      chunk.buffers.turns.row(chunk.first + token) + turns_offset(runtime.architecture, spec.rope);
  runtime.kernels.rotate(x, turns, rope.pairs(), heads, spec.head_dim);
  if (norm != Role::query_norm || rope.query_growth == 0) return;
  const int contexts = chunk.places[chunk.first + token].position / rope.original_context;
  runtime.kernels.scale_and_cap(
      x, {.scale = 1 + rope.query_growth * std::log1p(static_cast<float>(contexts))}, heads * spec.head_dim);
}

Queries queries_of(const Chunk& chunk, int skipped) {
  return Queries{chunk.first, chunk.tokens, chunk.buffers.queries, chunk.weights.vector(Role::sinks).weight}
      .from_row(skipped);
}

FloatRows attend_into_floats(const Chunk& chunk, int skipped, Attention& attention) {
  const FloatRows outputs = {chunk.buffers.outputs.data, padded(chunk.runtime.attention().query_width())};
  attention.attend(chunk.runtime, queries_of(chunk, skipped),
                   {.floats = outputs.data, .blocks = static_cast<int>(outputs.stride / kBlockColumns)});
  return outputs;
}

// Leaves each head's query as [rotary part, plain part times the head's key matrix].
void project_latent_queries(const Chunk& chunk, Activations input) {
  const auto& [runtime, buffers, weights, places, first, tokens] = chunk;
  const AttentionSpec& spec = runtime.attention();
  const LatentSpec& latent = runtime.spec().latent;
  if (latent.query_rank > 0) {
    project(runtime, input, tokens, {{weights[Role::query_down], buffers.gates}});
    input = input_from(chunk, buffers.gates, latent.query_rank, weights.vector(Role::query_latent_norm),
                       LatentSpec::kEpsilon, buffers.hidden,
                       {&weights[Role::query], &weights[Role::rotary_query]});
  }
  project(runtime, input, tokens,
          {{weights[Role::query], buffers.gates}, {weights[Role::rotary_query], buffers.outputs}});
  project_heads(runtime, weights.key_up, {buffers.gates, latent.plain_dim, latent.plain_dim}, tokens,
                {buffers.queries.from_column(latent.rotary_dim), spec.head_dim, latent.rank});
  for (int token = 0; token < tokens; ++token) {
    for (int64_t head = 0; head < spec.query_heads; ++head) {
      std::copy_n(buffers.outputs.row(token) + head * latent.rotary_dim, latent.rotary_dim,
                  buffers.queries.row(token) + head * spec.head_dim);
    }
  }
}

}  // namespace

Activations mix_by_attention(const Chunk& chunk, int skipped, Attention& attention) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  const LayerWeights& weights = chunk.weights;
  const AttentionSpec& spec = runtime.attention();
  const bool with_queries = skipped < chunk.tokens;
  const Activations input = normed_input(
      chunk, Role::attention_norm,
      {&weights[Role::query], &weights[Role::key], &weights[Role::value], &weights[Role::attention_gate]});
  {
    const TraceScope scope(runtime, "qkv_projection");
    project(runtime, input, chunk.tokens,
            {{with_queries ? weights[Role::query] : kNoLinear, buffers.queries},
             {weights[Role::key], buffers.keys},
             {weights[Role::value], buffers.values},
             {with_queries ? weights[Role::attention_gate] : kNoLinear, buffers.gates}});
  }
  {
    const TraceScope scope(runtime, "rope_and_cache_write");
    for_each_token(runtime, chunk.tokens, [&](int token, float*) {
      TokenHeads heads = {with_queries ? buffers.queries.row(token) : nullptr};
      if (with_queries) place_heads(chunk, token, Role::query_norm, spec.query_heads, heads.queries);
      if (spec.cache_owner < 0) {
        heads = {heads.queries, buffers.keys.row(token), buffers.values.row(token)};
        if (spec.values_from_keys) std::copy_n(heads.keys, spec.kv_width(), heads.values);
        if (spec.value_norm) normalize_heads(runtime, {}, spec.kv_heads, spec.head_dim, heads.values);
        place_heads(chunk, token, Role::key_norm, spec.kv_heads, heads.keys);
      }
      attention.take_token(runtime, chunk.first + token, heads);
    });
  }
  if (!with_queries) return {};

  const TraceScope scope(runtime, "attention");
  const Activations attended = input_for(runtime, buffers.attended, {&weights[Role::attention_out]});
  if (!spec.output_gate) {
    attention.attend(runtime, queries_of(chunk, skipped), attended);
    return attended;
  }
  const FloatRows outputs = attend_into_floats(chunk, skipped, attention);
  for_each_token(runtime, chunk.tokens - skipped, [&](int token, float*) {
    float* gates = buffers.gates.row(skipped + token);
    runtime.kernels.activate(Activation::sigmoid, gates, outputs.row(token), spec.query_width());
    set_input(runtime, gates, spec.query_width(), attended, token);
  });
  return attended;
}

Activations mix_by_latent_attention(const Chunk& chunk, int skipped, Attention& attention) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  const LayerWeights& weights = chunk.weights;
  const AttentionSpec& spec = runtime.attention();
  const LatentSpec& latent = runtime.spec().latent;
  const bool with_queries = skipped < chunk.tokens;
  const bool has_down = latent.query_rank > 0;
  const Activations input = normed_input(
      chunk, Role::attention_norm,
      {&weights[Role::key], &weights[Role::latent], &weights[has_down ? Role::query_down : Role::query]});
  {
    const TraceScope scope(runtime, "qkv_projection");
    project(runtime, input, chunk.tokens,
            {{weights[Role::key], buffers.keys}, {weights[Role::latent], buffers.values}});
    if (with_queries) project_latent_queries(chunk, input);
  }
  {
    const TraceScope scope(runtime, "rope_and_cache_write");
    for_each_token(runtime, chunk.tokens, [&](int token, float*) {
      float* query = with_queries ? buffers.queries.row(token) : nullptr;
      float* key = buffers.keys.row(token);
      runtime.kernels.normalize(buffers.values.row(token), weights.vector(Role::latent_norm),
                                LatentSpec::kEpsilon, latent.rank, key + latent.rotary_dim);
      if (with_queries) place_heads(chunk, token, Role::query_norm, spec.query_heads, query);
      place_heads(chunk, token, Role::key_norm, 1, key);
      attention.take_token(runtime, chunk.first + token, {query, key, key});
    });
  }
  if (!with_queries) return {};

  const TraceScope scope(runtime, "attention");
  const FloatRows outputs = attend_into_floats(chunk, skipped, attention);
  project_heads(runtime, weights.value_up,
                {outputs.from_column(latent.rotary_dim), spec.head_dim, latent.rank}, chunk.tokens - skipped,
                {buffers.gates, latent.value_dim, latent.value_dim});
  return input_from(chunk.from_token(skipped), buffers.gates, spec.query_heads * latent.value_dim, {}, 0,
                    buffers.attended, {&weights[Role::attention_out]});
}

}  // namespace stridewise::cpu
