#include "backends/cpu/forward.h"

#include <cmath>

#include "backends/cpu/packing.h"

namespace stridewise::cpu {
namespace {

// Neighbouring tokens on their way through one layer.
struct Chunk {
  const Runtime& runtime;
  const ForwardBuffers& buffers;
  int first;
  int tokens;

  FloatRows residual() const { return {buffers.residual.row(first), buffers.residual.stride}; }
};

void embed(const Runtime& runtime, const Weights& weights, const ForwardBuffers& buffers,
           const ForwardInput& input) {
  const Architecture& architecture = runtime.architecture;
  const TraceScope scope(runtime, "embed");
  for_each_token(runtime, static_cast<int>(input.tokens.size()), [&](int token, float* scratch) {
    float* x = buffers.residual.row(token);
    const int position = input.positions[token];
    unpack_row(runtime.kernels, weights.embedding.matrix, input.tokens[token], x);
    runtime.kernels.scale_and_cap(x, {.scale = architecture.embedding_scale}, architecture.width);
    if (architecture.learned_positions > 0) {  // only timing runs go past the table; they reuse it
      unpack_row(runtime.kernels, weights.positions.matrix, position % architecture.learned_positions,
                 scratch);
      runtime.kernels.add_scaled(x, scratch, 1, architecture.width);
    }
    const size_t pairs = architecture.rope_frequencies.size();
    for (size_t i = 0; i < pairs; ++i) {
      const float angle = static_cast<float>(position) * architecture.rope_frequencies[i];
      buffers.turns.row(token)[i] = std::cos(angle);
      buffers.turns.row(token)[pairs + i] = std::sin(angle);
    }
  });
}

// The normed residual, in the forms that `readers` need.
Activations normed_input(const Chunk& chunk, const NormWeights& norm,
                         std::initializer_list<const Linear*> readers) {
  const Runtime& runtime = chunk.runtime;
  const Architecture& architecture = runtime.architecture;
  const TraceScope scope(runtime, "norm");
  const Activations input = input_for(runtime, chunk.buffers.layer_input, readers);
  for_each_token(runtime, chunk.tokens, [&](int token, float* normed) {
    runtime.kernels.normalize(chunk.residual().row(token), norm, architecture.norm_epsilon,
                              architecture.width, normed);
    set_input(runtime, normed, architecture.width, input, token);
  });
  return input;
}

// Lets `add_to(rows)` add a branch's output to the residual, through its norm if it has one.
template <typename AddTo>
void add_branch(const Chunk& chunk, const NormWeights& post_norm, const AddTo& add_to) {
  if (post_norm.weight == nullptr) return add_to(chunk.residual());
  const Runtime& runtime = chunk.runtime;
  const Architecture& architecture = runtime.architecture;
  const FloatRows branch = chunk.buffers.branch;
  std::fill_n(branch.data, chunk.tokens * branch.stride, 0.0F);
  add_to(branch);
  const TraceScope scope(runtime, "norm");
  for_each_token(runtime, chunk.tokens, [&](int token, float* normed) {
    runtime.kernels.normalize(branch.row(token), post_norm, architecture.norm_epsilon, architecture.width,
                              normed);
    runtime.kernels.add_scaled(chunk.residual().row(token), normed, 1, architecture.width);
  });
}

// Each head's own norm, then RoPE.
void place_heads(const Runtime& runtime, const NormWeights& norm, const float* turns, int heads, float* x) {
  const Architecture& architecture = runtime.architecture;
  const int dims = architecture.head_dim;
  for (int head = 0; norm.weight != nullptr && head < heads; ++head) {
    runtime.kernels.normalize(x + head * dims, norm, architecture.norm_epsilon, dims, x + head * dims);
  }
  if (!architecture.rope_frequencies.empty()) runtime.kernels.rotate(x, turns, heads, dims);
}

// Hands the chunk's keys and values to the attention, and leaves its queries in the buffers if they are
// wanted.
void project_heads(const Chunk& chunk, const LayerWeights& layer, bool with_queries, Attention& attention) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  const Activations input =
      normed_input(chunk, layer.attention_norm, {&layer.query, &layer.key, &layer.value});
  {
    const TraceScope scope(runtime, "qkv_projection");
    const Linear none;
    project(runtime, input, chunk.tokens,
            {{with_queries ? layer.query : none, buffers.queries},
             {layer.key, buffers.keys},
             {layer.value, buffers.values}});
  }
  const TraceScope scope(runtime, "rope_and_cache_write");
  for_each_token(runtime, chunk.tokens, [&](int token, float*) {
    const float* turns = buffers.turns.row(chunk.first + token);
    float* query = with_queries ? buffers.queries.row(token) : nullptr;
    if (with_queries) place_heads(runtime, layer.query_norm, turns, runtime.architecture.query_heads, query);
    place_heads(runtime, layer.key_norm, turns, runtime.architecture.kv_heads, buffers.keys.row(token));
    attention.take_token(runtime, chunk.first + token,
                         {query, buffers.keys.row(token), buffers.values.row(token)});
  });
}

void add_attention(const Chunk& chunk, const LayerWeights& layer, FloatRows queries, Attention& attention) {
  const Runtime& runtime = chunk.runtime;
  const Activations attended = input_for(runtime, chunk.buffers.attended, {&layer.attention_out});
  {
    const TraceScope scope(runtime, "attention");
    attention.attend(runtime, chunk.first, chunk.tokens, queries, attended);
  }
  add_branch(chunk, layer.post_attention_norm, [&](FloatRows out) {
    const TraceScope scope(runtime, "out_projection");
    project(runtime, attended, chunk.tokens, {{layer.attention_out, out, true}});
  });
}

void add_mlp(const Chunk& chunk, const LayerWeights& layer) {
  const Runtime& runtime = chunk.runtime;
  const MlpWeights& mlp = layer.experts[0];
  const Activations input = normed_input(chunk, layer.mlp_norm, {&mlp.gate, &mlp.up});
  const Activations hidden = input_for(runtime, chunk.buffers.hidden, {&mlp.down});
  {
    const TraceScope scope(runtime, "mlp_in");
    expand(runtime, mlp, input, chunk.tokens, hidden);
  }
  add_branch(chunk, layer.post_mlp_norm, [&](FloatRows out) {
    const TraceScope scope(runtime, "mlp_out");
    project(runtime, hidden, chunk.tokens, {{mlp.down, out, true}});
  });
}

void add_experts(const Chunk& chunk, const LayerWeights& layer) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  {
    const TraceScope scope(runtime, "norm");
    for_each_token(runtime, chunk.tokens, [&](int token, float*) {
      runtime.kernels.normalize(chunk.residual().row(token), layer.mlp_norm,
                                runtime.architecture.norm_epsilon, runtime.architecture.width,
                                buffers.normed.row(token));
    });
  }
  add_branch(chunk, layer.post_mlp_norm, [&](FloatRows out) {
    mix_experts(runtime, layer, buffers.normed, chunk.tokens, buffers.experts, buffers.layer_input,
                buffers.hidden, out);
  });
}

// Tokens before `first_needed` only leave their keys and values.
void run_layer(const Chunk& chunk, const LayerWeights& layer, int first_needed, Attention& attention) {
  const int skipped = std::clamp(first_needed - chunk.first, 0, chunk.tokens);
  project_heads(chunk, layer, skipped < chunk.tokens, attention);
  if (skipped == chunk.tokens) return;
  const Chunk rest = {chunk.runtime, chunk.buffers, chunk.first + skipped, chunk.tokens - skipped};
  add_attention(rest, layer, {chunk.buffers.queries.row(skipped), chunk.buffers.queries.stride}, attention);
  (layer.experts.size() > 1 ? add_experts : add_mlp)(rest, layer);
}

void write_logits(const Chunk& chunk, const Weights& weights, FloatRows logits) {
  const Runtime& runtime = chunk.runtime;
  const Architecture& architecture = runtime.architecture;
  const Activations input = normed_input(chunk, weights.final_norm, {&weights.output});
  const TraceScope scope(runtime, "logits");
  project(runtime, input, chunk.tokens, {{weights.output, logits}});
  if (architecture.logit_scale == 1 && architecture.logit_cap == 0) return;
  runtime.pool.run(chunk.tokens, [&](int token, int) {
    runtime.kernels.scale_and_cap(logits.row(token), {architecture.logit_scale, architecture.logit_cap},
                                  architecture.vocab);
  });
}

}  // namespace

ForwardBuffers take_forward_buffers(Arena& arena, const Architecture& architecture, int64_t tokens,
                                    int64_t chunk_tokens) {
  const bool has_post_norm = architecture.post_attention_norm || architecture.post_mlp_norm;
  return {.residual = take_rows(arena, tokens, architecture.width),
          .turns = take_rows(arena, tokens, architecture.head_dim),
          .queries = take_rows(arena, chunk_tokens, architecture.query_width()),
          .keys = take_rows(arena, chunk_tokens, architecture.kv_width()),
          .values = take_rows(arena, chunk_tokens, architecture.kv_width()),
          .normed = take_rows(arena, architecture.experts > 1 ? chunk_tokens : 0, architecture.width),
          .branch = take_rows(arena, has_post_norm ? chunk_tokens : 0, architecture.width),
          .layer_input = take_activations(arena, chunk_tokens, architecture.width),
          .attended = take_activations(arena, chunk_tokens, architecture.query_width()),
          .hidden = take_activations(arena, chunk_tokens, architecture.mlp_width),
          .experts = take_expert_buffers(arena, architecture, chunk_tokens)};
}

int64_t forward_scratch_floats(const Architecture& architecture) {
  return std::max({kExpandScratchFloats, padded(architecture.width), padded(architecture.query_width()),
                   architecture.experts});
}

void forward(Runtime& runtime, const Weights& weights, const ForwardBuffers& buffers,
             const ForwardInput& input, Attention& attention, FloatRows logits) {
  const int tokens = static_cast<int>(input.tokens.size());
  const int layers = runtime.architecture.layers;
  embed(runtime, weights, buffers, input);
  // Layer by layer, so a prompt's unquantized keys and values are kept for only one layer at a time.
  for (runtime.layer = 0; runtime.layer < layers; ++runtime.layer) {
    const int first_needed = runtime.layer == layers - 1 ? tokens - input.wanted : 0;
    for (int first = 0; first < tokens; first += input.chunk_tokens) {
      const Chunk chunk = {runtime, buffers, first, std::min(input.chunk_tokens, tokens - first)};
      run_layer(chunk, weights.layers[runtime.layer], first_needed, attention);
    }
  }
  runtime.layer = -1;
  const int first = tokens - input.wanted;
  const int rows = input.picked.empty() ? input.wanted : static_cast<int>(input.picked.size());
  for (int row = 0; row < std::ssize(input.picked); ++row) {
    if (input.picked[row] != first + row)
      std::copy_n(buffers.residual.row(input.picked[row]), buffers.residual.stride,
                  buffers.residual.row(first + row));
  }
  if (logits.data != nullptr && rows > 0) write_logits({runtime, buffers, first, rows}, weights, logits);
}

}  // namespace stridewise::cpu
