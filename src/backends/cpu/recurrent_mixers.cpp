// The gated delta rule and the short convolution. A state holds the convolution's latest inputs, and then
// each value head's matrix.
#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/chunk.h"
#include "backends/cpu/kv_cache.h"

namespace stridewise::cpu {
namespace {

using StateRuns = std::span<const StateRun>;

// Puts each run's earlier state in its place.
void carry_states(const Runtime& runtime, StateRuns runs) {
  constexpr int kParts = 8;
  if (std::ranges::all_of(runs, [](const StateRun& run) { return run.from == run.state; })) return;
  const int64_t floats = state_floats(runtime.architecture, runtime.spec());
  runtime.pool.run(static_cast<int>(runs.size()) * kParts, [&](int task, int) {
    const StateRun& run = runs[task / kParts];
    const int64_t begin = floats * (task % kParts) / kParts;
    const int64_t end = floats * (task % kParts + 1) / kParts;
    if (run.from == nullptr) {
      std::fill(run.state + begin, run.state + end, 0.0F);
    } else if (run.from != run.state) {
      std::copy(run.from + begin, run.from + end, run.state + begin);
    }
  });
}

// In place, on `rows`, whose first is the chunk's.
void convolve_runs(const Chunk& chunk, StateRuns runs, FloatRows rows) {
  constexpr int kChannelsPerTask = 512;
  const Runtime& runtime = chunk.runtime;
  const NormWeights& weights = chunk.weights.vector(Role::convolution);
  const int channels = runtime.architecture.channels(runtime.spec());
  const int parts = ceil_div(channels, kChannelsPerTask);
  runtime.pool.run(static_cast<int>(runs.size()) * parts, [&](int task, int) {
    const StateRun& run = runs[task / parts];
    const int first = task % parts * kChannelsPerTask;
    runtime.kernels.convolve({.rows = rows.from_row(run.first - chunk.first).from_column(first),
                              .tokens = run.tokens,
                              .channels = std::min(kChannelsPerTask, channels - first),
                              .taps = runtime.spec().taps,
                              .stride = channels,
                              .weights = weights.weight + first,
                              .bias = weights.bias != nullptr ? weights.bias + first : nullptr,
                              .history = run.state + first,
                              .with_silu = runtime.spec().mixer == Mixer::delta_rule});
  });
}

// Gives queries and keys their lengths, and turns each head's two numbers into a strength and a decay.
void prepare_delta_token(const Chunk& chunk, int token) {
  const DeltaSpec& delta = chunk.runtime.spec().delta;
  const Kernels& kernels = chunk.runtime.kernels;
  const float query_length = 1 / std::sqrt(static_cast<float>(delta.key_dim));
  for (int64_t head = 0; head < 2 * delta.key_heads; ++head)
    kernels.set_length(chunk.buffers.queries.row(token) + head * delta.key_dim, delta.key_dim,
                       head < delta.key_heads ? query_length : 1);
  kernels.activate(Activation::sigmoid, chunk.buffers.keys.row(token), nullptr, delta.value_heads);
  float* decays = chunk.buffers.values.row(token);
  for (int head = 0; head < delta.value_heads; ++head) {
    const float x = decays[head] + chunk.weights.vector(Role::decay_offset).weight[head];
    const float softplus = x > 20 ? x : std::log1p(std::exp(x));
    decays[head] = std::exp(std::max(chunk.weights.vector(Role::decay_rate).weight[head] * softplus, -43.0F));
  }
}

// Replaces the values by the heads' outputs.
void apply_delta_runs(const Chunk& chunk, StateRuns runs) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  const DeltaSpec& delta = runtime.spec().delta;
  const int64_t head_floats = int64_t{delta.key_dim} * padded(delta.value_dim);
  const int64_t history_floats =
      state_floats(runtime.architecture, runtime.spec()) - delta.value_heads * head_floats;
  for (const StateRun& run : runs)
    for_each_token(runtime, run.tokens,
                   [&](int token, float*) { prepare_delta_token(chunk, run.first - chunk.first + token); });
  // Head by head, so that a long run is shared out among the threads whatever stands beside it.
  const int count = static_cast<int>(runs.size());
  runtime.pool.run(count * delta.value_heads, [&](int task, int thread) {
    const StateRun& run = runs[task % count];
    const int head = task / count;
    const int at_once = run.kept_inputs.data != nullptr ? 1 : run.tokens;
    for (int done = 0; done < run.tokens; done += at_once) {
      const int row = run.first - chunk.first + done;
      const FloatRows queries =
          buffers.queries.from_row(row).from_column(delta.key_head_of(head) * delta.key_dim);
      runtime.kernels.apply_delta_rule({.queries = queries,
                                        .keys = queries.from_column(delta.key_width()),
                                        .values = buffers.queries.from_row(row).from_column(
                                            2 * delta.key_width() + head * delta.value_dim),
                                        .strengths = buffers.keys.from_row(row).from_column(head),
                                        .decays = buffers.values.from_row(row).from_column(head),
                                        .tokens = at_once,
                                        .key_dim = delta.key_dim,
                                        .value_dim = delta.value_dim,
                                        .state = run.state + history_floats + head * head_floats},
                                       runtime.scratch.row(thread));
    }
  });
}

void advance_round(const Chunk& chunk, StateRuns round) {
  carry_states(chunk.runtime, round);
  convolve_runs(chunk, round, chunk.buffers.queries);
  if (chunk.runtime.spec().mixer == Mixer::delta_rule) apply_delta_runs(chunk, round);
}

// Calls `visit(input, kept, floats)` for each part of the input of each drafted token.
template <typename Visit>
void each_kept_input(const Chunk& chunk, StateRuns runs, const Visit& visit) {
  const int channels = chunk.runtime.architecture.channels(chunk.runtime.spec());
  const int heads = chunk.runtime.spec().delta.value_heads;
  for (const StateRun& run : runs) {
    for (int token = 0; run.kept_inputs.data != nullptr && token < run.tokens; ++token) {
      const int row = run.first - chunk.first + token;
      float* kept = run.kept_inputs.row(token);
      visit(chunk.buffers.queries.row(row), kept, channels);
      visit(chunk.buffers.keys.row(row), kept + channels, heads);
      visit(chunk.buffers.values.row(row), kept + channels + heads, heads);
    }
  }
}

void advance_states(const Chunk& chunk, const Attention& attention) {
  StateRun* begin = chunk.buffers.state_runs;
  StateRun* end = attention.list_state_runs(chunk.runtime, chunk.first, chunk.tokens, begin);
  std::sort(begin, end, [](const StateRun& a, const StateRun& b) { return a.round < b.round; });
  while (begin != end) {
    const StateRuns round(
        begin, std::find_if(begin, end, [&](const StateRun& run) { return run.round != begin->round; }));
    each_kept_input(chunk, round,
                    [](const float* input, float* kept, int floats) { std::copy_n(input, floats, kept); });
    advance_round(chunk, round);
    begin += round.size();
  }
}

// Writes a token's output to `out`, and returns its width.
int gate_output(const Chunk& chunk, int token, float* out) {
  const Runtime& runtime = chunk.runtime;
  const DeltaSpec& delta = runtime.spec().delta;
  float* mixed = chunk.buffers.queries.row(token);
  if (runtime.spec().mixer == Mixer::short_convolution) {
    const int width = runtime.architecture.width;
    std::transform(mixed, mixed + width, mixed + width, out, std::multiplies());
    return width;
  }
  float* values = mixed + 2 * delta.key_width();
  for (int at = 0; at < delta.value_width(); at += delta.value_dim)
    runtime.kernels.normalize(values + at, chunk.weights.vector(Role::delta_norm),
                              runtime.architecture.norm_epsilon, delta.value_dim, values + at);
  std::copy_n(chunk.buffers.gates.row(token), delta.value_width(), out);
  runtime.kernels.activate(Activation::silu, out, values, delta.value_width());
  return delta.value_width();
}

}  // namespace

void replay_states(const Chunk& chunk, std::span<const StateRun> runs) {
  each_kept_input(chunk, runs,
                  [](float* input, const float* kept, int floats) { std::copy_n(kept, floats, input); });
  advance_round(chunk, runs);
}

Activations mix_by_recurrence(const Chunk& chunk, int skipped, const Attention& attention) {
  const Runtime& runtime = chunk.runtime;
  const ForwardBuffers& buffers = chunk.buffers;
  const LayerWeights& weights = chunk.weights;
  const Activations input = normed_input(chunk, Role::attention_norm,
                                         {&weights[Role::mixer_in], &weights[Role::mixer_gate],
                                          &weights[Role::delta_strength], &weights[Role::delta_decay]});
  {
    const TraceScope scope(runtime, "qkv_projection");
    project(runtime, input, chunk.tokens,
            {{weights[Role::mixer_in], buffers.queries},
             {weights[Role::mixer_gate], buffers.gates},
             {weights[Role::delta_strength], buffers.keys},
             {weights[Role::delta_decay], buffers.values}});
  }
  const TraceScope scope(runtime, "recurrence");
  if (runtime.spec().mixer == Mixer::short_convolution) {
    for_each_token(runtime, chunk.tokens, [&, width = runtime.architecture.width](int token, float*) {
      float* row = buffers.queries.row(token);
      std::transform(row, row + width, row + 2 * width, row, std::multiplies());
    });
  }
  advance_states(chunk, attention);
  const Activations mixed = input_for(runtime, buffers.attended, {&weights[Role::attention_out]});
  for_each_token(runtime, chunk.tokens - skipped, [&](int token, float* scratch) {
    set_input(runtime, scratch, gate_output(chunk, skipped + token, scratch), mixed, token);
  });
  return mixed;
}

}  // namespace stridewise::cpu
