// The mixers that keep a state: a causal convolution, and the gated delta rule.
#pragma once

#include <utility>
#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/float_product.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

inline void convolve(const Convolution& task) {
  const int64_t newest = task.taps - 1;
  for (int token = 0; token < task.tokens; ++token) {
    for (int i = 0; i < task.channels; i += kLanes) {
      const int left = task.channels - i;
      Floats later = load_some(task.rows.row(token) + i, left);
      Floats sum = later * load_some(task.weights + newest * task.stride + i, left);
      if (task.bias != nullptr) sum += load_some(task.bias + i, left);
      for (int64_t tap = newest - 1; tap >= 0; --tap) {
        float* kept = task.history + tap * task.stride + i;
        const Floats earlier = load_some(kept, left);
        sum = hn::MulAdd(earlier, load_some(task.weights + tap * task.stride + i, left), sum);
        store_some(later, kept, left);
        later = earlier;
      }
      store_some(task.with_silu ? sum * sigmoid(sum) : sum, task.rows.row(token) + i, left);
    }
  }
}

inline float dot_floats(const float* x, const float* y, int count) {
  Floats sum = splat(0);
  for (int i = 0; i < count; i += kLanes)
    sum = hn::MulAdd(load_some(x + i, count - i), load_some(y + i, count - i), sum);
  return sum_of(sum);
}

inline void set_length(float* x, int count, float length) {
  scale_and_cap(x, {.scale = length / std::sqrt(dot_floats(x, x, count) + 1e-6F)}, count);
}

/// Products of decays are cut off here, before they become slow subnormals.
inline constexpr float kLeastDecay = 1e-18F;

/// One token. A strip of the state is read from memory once, and updated while it is in L1.
inline void delta_step(const DeltaRule& task) {
  constexpr int kVectors = std::min(kPanelRows / kLanes, 4);
  const float* query = task.queries.data;
  const float* key = task.keys.data;
  const Floats decay = splat(*task.decays.data < kLeastDecay ? 0 : *task.decays.data);
  const Floats overlap = splat(dot_floats(query, key, task.key_dim));
  for (int first = 0; first < task.value_dim; first += kVectors * kLanes) {
    float* strip = task.state + int64_t{first} / kPanelRows * kPanelRows * task.key_dim + first % kPanelRows;
    Floats recalled[kVectors];
    Floats answered[kVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) recalled[v] = answered[v] = splat(0);
    for (int i = 0; i < task.key_dim; ++i) {
      STRIDEWISE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats state = load(strip + i * kPanelRows + v * kLanes);
        recalled[v] = hn::MulAdd(splat(key[i]), state, recalled[v]);
        answered[v] = hn::MulAdd(splat(query[i]), state, answered[v]);
      }
    }
    Floats changes[kVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int column = std::min(first + v * kLanes, task.value_dim);
      float* value = task.values.data + column;
      changes[v] = hn::NegMulAdd(decay, recalled[v], load_some(value, task.value_dim - column)) *
                   splat(*task.strengths.data);
      store_some(hn::MulAdd(overlap, changes[v], decay * answered[v]), value, task.value_dim - column);
    }
    for (int i = 0; i < task.key_dim; ++i) {
      STRIDEWISE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* state = strip + i * kPanelRows + v * kLanes;
        prefetch(address_of(state) + sizeof(float) * kPanelRows * task.key_dim);
        store(hn::MulAdd(splat(key[i]), changes[v], decay * load(state)), state);
      }
    }
  }
}

/// What the tokens of a chunk need of each other, whatever the strip. t and s count tokens.
struct DeltaChunk {
  int first;
  int tokens;
  FloatRows queries;              ///< [t, key_dim]
  FloatRows keys;                 ///< likewise
  FloatRows key_columns;          ///< [key_dim, s]
  FloatRows recalls;              ///< [t, s]: key t times key s, decayed from s to t; 0 for s after t
  FloatRows answers;              ///< likewise for query t
  FloatRows changes;              ///< [t, strip]
  FloatRows outputs;              ///< likewise
  float from_start[kDeltaChunk];  ///< the decay from before the chunk to each token
  float to_end[kDeltaChunk];      ///< from each token to the last
};

inline void relate_tokens(const DeltaRule& task, DeltaChunk& chunk) {
  const int dims = task.key_dim;
  if (chunk.tokens < kDeltaChunk) std::fill_n(chunk.key_columns.data, dims * kDeltaChunk, 0.0F);
  for (int t = 0; t < chunk.tokens; ++t) {
    std::copy_n(task.queries.row(chunk.first + t), dims, chunk.queries.row(t));
    std::copy_n(task.keys.row(chunk.first + t), dims, chunk.keys.row(t));
    for (int i = 0; i < dims; ++i) chunk.key_columns.row(i)[t] = chunk.keys.row(t)[i];
  }
  multiply_rows({chunk.keys.data, dims, 1, chunk.key_columns.data, dims, chunk.recalls, false}, chunk.tokens);
  multiply_rows({chunk.queries.data, dims, 1, chunk.key_columns.data, dims, chunk.answers, false},
                chunk.tokens);

  std::fill_n(chunk.to_end, kDeltaChunk, 0.0F);
  float so_far = 1;
  for (int t = 0; t < chunk.tokens; ++t) {
    const float decay = *task.decays.row(chunk.first + t);
    chunk.from_start[t] = so_far = so_far * decay < kLeastDecay ? 0 : so_far * decay;
    for (int s = 0; s < kDeltaChunk; s += kLanes) {
      Floats kept = load(chunk.to_end + s) * splat(decay);
      kept = hn::IfThenElse(hn::Iota(kFloats, s) == splat(static_cast<float>(t)), splat(1),
                            hn::IfThenZeroElse(kept < splat(kLeastDecay), kept));
      store(kept, chunk.to_end + s);
      store(load(chunk.recalls.row(t) + s) * kept, chunk.recalls.row(t) + s);
      store(load(chunk.answers.row(t) + s) * kept, chunk.answers.row(t) + s);
    }
  }
}

/// The state is read and written once for the whole chunk, by matrix products. Only the changes, which depend
/// on those before them, are found token by token.
inline void advance_strip(const DeltaRule& task, const DeltaChunk& chunk, int first_column) {
  constexpr int kVectors = kPanelRows / kLanes;
  const int dims = task.key_dim;
  const int columns = std::min(kPanelRows, task.value_dim - first_column);
  float* strip = task.state + int64_t{first_column} * dims;
  multiply_rows({chunk.keys.data, dims, 1, strip, dims, chunk.changes, false}, chunk.tokens);
  multiply_rows({chunk.queries.data, dims, 1, strip, dims, chunk.outputs, false}, chunk.tokens);
  for (int t = 0; t < chunk.tokens; ++t) {
    Floats recalled[kVectors];
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      recalled[v] = load(chunk.changes.row(t) + v * kLanes) * splat(chunk.from_start[t]);
    for (int s = 0; s < t; ++s) {
      STRIDEWISE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        recalled[v] =
            hn::MulAdd(splat(chunk.recalls.row(t)[s]), load(chunk.changes.row(s) + v * kLanes), recalled[v]);
    }
    STRIDEWISE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int column = std::min(v * kLanes, columns);
      const Floats value =
          load_some(task.values.row(chunk.first + t) + first_column + column, columns - column);
      store((value - recalled[v]) * splat(*task.strengths.row(chunk.first + t)),
            chunk.changes.row(t) + v * kLanes);
    }
    scale_and_cap(chunk.outputs.row(t), {.scale = chunk.from_start[t]}, kPanelRows);
  }
  multiply_rows({chunk.answers.data, kDeltaChunk, 1, chunk.changes.data, chunk.tokens, chunk.outputs, true},
                chunk.tokens);
  for (int t = 0; t < chunk.tokens; ++t) {
    std::copy_n(chunk.outputs.row(t), columns, task.values.row(chunk.first + t) + first_column);
    scale_and_cap(chunk.changes.row(t), {.scale = chunk.to_end[t]}, kPanelRows);
  }
  scale_and_cap(strip, {.scale = chunk.from_start[chunk.tokens - 1]}, dims * kPanelRows);
  multiply_rows(
      {chunk.key_columns.data, kDeltaChunk, 1, chunk.changes.data, chunk.tokens, {strip, kPanelRows}, true},
      dims);
}

inline void apply_delta_rule(const DeltaRule& task, float* scratch) {
  static_assert(kDeltaChunk == kPanelRows);
  if (task.tokens == 1) return delta_step(task);
  const auto take = [&scratch](int64_t rows, int64_t stride) {
    return FloatRows{std::exchange(scratch, scratch + rows * stride), stride};
  };
  DeltaChunk chunk = {.queries = take(kDeltaChunk, task.key_dim),
                      .keys = take(kDeltaChunk, task.key_dim),
                      .key_columns = take(task.key_dim, kDeltaChunk),
                      .recalls = take(kDeltaChunk, kDeltaChunk),
                      .answers = take(kDeltaChunk, kDeltaChunk),
                      .changes = take(kDeltaChunk, kPanelRows),
                      .outputs = take(kDeltaChunk, kPanelRows)};
  for (; chunk.first < task.tokens; chunk.first += kDeltaChunk) {
    chunk.tokens = std::min(kDeltaChunk, task.tokens - chunk.first);
    relate_tokens(task, chunk);
    for (int column = 0; column < task.value_dim; column += kPanelRows) advance_strip(task, chunk, column);
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
