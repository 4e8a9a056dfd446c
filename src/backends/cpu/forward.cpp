#include "backends/cpu/forward.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/packing.h"
#include "engine/executor.h"

namespace stridewise::cpu {
namespace {

void write_turns(const Architecture& architecture, TokenPlace place, float* turns) {
  for (const Rope& rope : architecture.ropes) {
    const std::vector<float>& frequencies =
        place.is_long && !rope.long_frequencies.empty() ? rope.long_frequencies : rope.frequencies;
    const size_t pairs = frequencies.size();
    for (size_t i = 0; i < pairs; ++i) {
      const float angle = static_cast<float>(place.position) * frequencies[i];
      turns[i] = std::cos(angle) * rope.amplitude;
      turns[pairs + i] = std::sin(angle) * rope.amplitude;
    }
    turns += 2 * pairs;
  }
}

void write_side_inputs(const Chunk& chunk, std::span<const int32_t> tokens) {
  const Runtime& runtime = chunk.runtime;
  const Architecture& architecture = runtime.architecture;
  const Linear& projection = chunk.weights[Role::side_projection];
  const FloatRows sides = chunk.buffers.side_inputs.from_row(chunk.first);
  project(runtime,
          input_from(chunk, chunk.residual(), architecture.width, {}, 0, chunk.buffers.layer_input,
                     {&projection}),
          chunk.tokens, {{projection, sides}});
  const int width = architecture.side_width;
  const int all = width * architecture.depth();
  for_each_token(runtime, chunk.tokens, [&](int token, float* scratch) {
    const Kernels& kernels = runtime.kernels;
    float* side = sides.row(token);
    kernels.scale_and_cap(side, {.scale = 1 / std::sqrt(static_cast<float>(architecture.width))}, all);
    for (int at = 0; at < all; at += width)
      kernels.normalize(side + at, chunk.weights.vector(Role::side_norm), architecture.norm_epsilon, width,
                        side + at);
    unpack_row(kernels, chunk.weights[Role::side_embedding].matrix, tokens[chunk.first + token], scratch);
    kernels.add_scaled(side, scratch, std::sqrt(static_cast<float>(width)), all);
    kernels.scale_and_cap(side, {.scale = 1 / std::numbers::sqrt2_v<float>}, all);
  });
}

void embed(const Chunk& chunk, std::span<const int32_t> tokens) {
  const Runtime& runtime = chunk.runtime;
  const Architecture& architecture = runtime.architecture;
  const TraceScope scope(runtime, "embed");
  for_each_token(runtime, chunk.tokens, [&](int token, float* scratch) {
    float* x = chunk.residual().row(token);
    const TokenPlace place = chunk.places[chunk.first + token];
    unpack_row(runtime.kernels, chunk.weights[Role::embedding].matrix, tokens[chunk.first + token], x);
    runtime.kernels.scale_and_cap(x, {.scale = architecture.embedding_scale}, architecture.width);
    if (architecture.learned_positions > 0) {  // only timing runs go past the table; they reuse it
      unpack_row(runtime.kernels, chunk.weights[Role::positions].matrix,
                 place.position % architecture.learned_positions, scratch);
      runtime.kernels.add_scaled(x, scratch, 1, architecture.width);
    }
    write_turns(architecture, place, chunk.buffers.turns.row(chunk.first + token));
  });
  if (architecture.side_width > 0) write_side_inputs(chunk, tokens);
}

// Tokens before `first_needed` only leave their keys and values, or advance their state.
void run_layer(const Chunk& chunk, int first_needed, Attention& attention) {
  const LayerSpec& spec = chunk.runtime.spec();
  const int skipped = std::clamp(first_needed - chunk.first, 0, chunk.tokens);
  const Activations mixed = spec.is_recurrent() ? mix_by_recurrence(chunk, skipped, attention)
                            : spec.mixer == Mixer::latent_attention
                                ? mix_by_latent_attention(chunk, skipped, attention)
                                : mix_by_attention(chunk, skipped, attention);
  if (skipped == chunk.tokens) return;
  const Chunk rest = chunk.from_token(skipped);
  add_branch(rest, Role::post_attention_norm, [&](FloatRows out) {
    const TraceScope scope(rest.runtime, "out_projection");
    project(rest.runtime, mixed, rest.tokens, {{rest.weights[Role::attention_out], out, true}});
  });
  feed_forward(rest);
}

void write_logits(const Chunk& chunk, FloatRows logits) {
  const Runtime& runtime = chunk.runtime;
  const Architecture& architecture = runtime.architecture;
  const Activations input = normed_input(chunk, Role::final_norm, {&chunk.weights[Role::output]});
  const TraceScope scope(runtime, "logits");
  project(runtime, input, chunk.tokens, {{chunk.weights[Role::output], logits}});
  if (architecture.logit_scale == 1 && architecture.logit_cap == 0) return;
  runtime.pool.run(chunk.tokens, [&](int token, int) {
    runtime.kernels.scale_and_cap(logits.row(token), {architecture.logit_scale, architecture.logit_cap},
                                  architecture.vocab);
  });
}

// The widest row that each buffer takes in any layer.
struct RowWidths {
  int queries = 0;
  int keys = 0;
  int gates = 0;
  int outputs = 0;
  int attended = 0;
  int hidden = 0;
  int branch = 0;
  int twig = 0;
};

RowWidths row_widths(const Architecture& architecture) {
  RowWidths most;
  for (const LayerSpec& layer : architecture.layers) {
    const AttentionSpec& attention = layer.attention;
    const LatentSpec& latent = layer.latent;
    const int convolved = layer.is_recurrent() ? architecture.channels(layer) : 0;
    const int latent_heads = attention.query_heads * std::max(latent.plain_dim, latent.value_dim);
    const int gated = attention.output_gate ? attention.query_width() : 0;
    const bool is_short = layer.mixer == Mixer::short_convolution;
    most = {.queries = std::max({most.queries, attention.query_width(), (is_short ? 3 : 1) * convolved}),
            .keys = std::max({most.keys, attention.kv_width(), layer.delta.value_heads}),
            .gates = std::max({most.gates, gated, latent_heads, latent.query_rank, layer.delta.value_width(),
                               architecture.side_width, layer.experts.gates_dense ? 1 : 0}),
            .outputs = std::max(most.outputs, latent.rank > 0 ? attention.query_width() : gated),
            .attended = std::max({most.attended, attention.query_width(), latent_heads,
                                  layer.delta.value_width(), is_short ? convolved : 0}),
            .hidden = std::max({most.hidden, layer.mlp_width, latent.query_rank, architecture.side_width}),
            .branch = layer.post_mixer_norm || layer.post_mlp_norm || architecture.side_width > 0 ||
                              architecture.branch_scale != 1
                          ? architecture.width
                          : most.branch,
            .twig = layer.experts.gates_dense || layer.experts.own_norms ? architecture.width : most.twig};
  }
  return most;
}

}  // namespace

int chunk_tokens_of(const Architecture& architecture) {
  const int rarity = architecture.most(
      [](const LayerSpec& layer) { return layer.experts.count / std::max(layer.experts.chosen, 1); });
  return rarity >= 8 ? kLongestChunk : kMostTokensPerTask;
}

ForwardBuffers take_forward_buffers(Arena& arena, const Architecture& architecture, int64_t tokens,
                                    int64_t chunk_tokens) {
  const RowWidths widths = row_widths(architecture);
  return {.residual = take_rows(arena, tokens, architecture.width),
          .turns = take_rows(arena, tokens,
                             turns_offset(architecture, static_cast<int>(architecture.ropes.size()))),
          .side_inputs = take_rows(arena, tokens, architecture.side_width * architecture.depth()),
          .queries = take_rows(arena, chunk_tokens, widths.queries),
          .keys = take_rows(arena, chunk_tokens, widths.keys),
          .values = take_rows(arena, chunk_tokens, widths.keys),
          .gates = take_rows(arena, chunk_tokens, widths.gates),
          .outputs = take_rows(arena, chunk_tokens, widths.outputs),
          .branch = take_rows(arena, chunk_tokens, widths.branch),
          .twig = take_rows(arena, chunk_tokens, widths.twig),
          .layer_input = take_activations(arena, chunk_tokens, architecture.width),
          .attended = take_activations(arena, chunk_tokens, widths.attended),
          .hidden = take_activations(arena, chunk_tokens, widths.hidden),
          .experts = take_expert_buffers(arena, architecture, chunk_tokens),
          .state_runs = arena.take<StateRun>({chunk_tokens})};
}

int64_t forward_scratch_floats(const Architecture& architecture) {
  const RowWidths widths = row_widths(architecture);
  const int64_t in_layers = architecture.most([](const LayerSpec& layer) {
    return std::max<int64_t>({2 * layer.experts.count, padded(layer.latent.query_rank),
                              delta_scratch_floats(layer.delta.key_dim),
                              head_scratch_floats(std::max(layer.latent.rank, layer.latent.plain_dim))});
  });
  return std::max<int64_t>({kExpandScratchFloats, padded(architecture.width), padded(widths.attended),
                            2 * int64_t{widths.keys}, padded(architecture.side_width * architecture.depth()),
                            in_layers});
}

void forward(Runtime& runtime, const Weights& weights, const ForwardBuffers& buffers,
             const ForwardInput& input, Attention& attention, FloatRows logits) {
  const Architecture& architecture = runtime.architecture;
  const Pinned pinned = runtime.pool.pin_caller();
  const int tokens = static_cast<int>(input.tokens.size());
  const int first_wanted = tokens - input.wanted;
  const auto for_each_chunk = [&](const LayerWeights& part, int first, const auto& body) {
    for (; first < tokens; first += input.chunk_tokens)
      body(Chunk{runtime, buffers, part, input.places.data(), first,
                 std::min(input.chunk_tokens, tokens - first)});
  };
  for_each_chunk(weights.outer, 0, [&](const Chunk& chunk) { embed(chunk, input.tokens); });

  // Past the last layer that keeps something of a token, only those that need logits go on.
  int last_keeper = architecture.depth() - 1;
  while (architecture.cache_layer(last_keeper) != last_keeper) --last_keeper;
  // Layer by layer, so a prompt's unquantized keys and values are kept for only one layer at a time.
  for (runtime.layer = 0; runtime.layer < architecture.depth(); ++runtime.layer) {
    for_each_chunk(weights.layers[runtime.layer], runtime.layer > last_keeper ? first_wanted : 0,
                   [&](const Chunk& chunk) {
                     run_layer(chunk, runtime.layer < last_keeper ? 0 : first_wanted, attention);
                   });
  }
  runtime.layer = -1;

  const int rows = input.picked.empty() ? input.wanted : static_cast<int>(input.picked.size());
  for (int row = 0; row < std::ssize(input.picked); ++row) {
    if (input.picked[row] != first_wanted + row)
      std::copy_n(buffers.residual.row(input.picked[row]), buffers.residual.stride,
                  buffers.residual.row(first_wanted + row));
  }
  if (logits.data != nullptr && rows > 0)
    write_logits({runtime, buffers, weights.outer, nullptr, first_wanted, rows}, logits);
}

void accept_in_states(Runtime& runtime, const Weights& weights, const ForwardBuffers& buffers,
                      const StepAttention& attention, std::span<const int> counts) {
  for (runtime.layer = 0; runtime.layer < runtime.architecture.depth(); ++runtime.layer) {
    if (!runtime.spec().is_recurrent()) continue;
    const StateRun* end = attention.list_accepted_runs(runtime, counts, buffers.state_runs);
    replay_states({runtime, buffers, weights.layers[runtime.layer], nullptr, 0, 0},
                  {buffers.state_runs, end});
  }
  runtime.layer = -1;
}

}  // namespace stridewise::cpu
