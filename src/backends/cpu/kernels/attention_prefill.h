// Causal attention over a prompt. Lanes run over queries, so the softmax needs no sums across lanes, and
// keys and values are used as they lie. Scores are in base 2.
#pragma once

#include "backends/cpu/kernels/exp.h"
#include "backends/cpu/kernels/int16_product.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

static_assert(kQueryBlock == kPanelRows);

/// The running softmax of a block of queries.
struct QueryStates {
  float positions[kQueryBlock];
  float tops[kQueryBlock];
  float sums[kQueryBlock];
  float shrinks[kQueryBlock];  ///< what the latest tile's new top did to all that came before
};

/// Turns a tile's scores [key][query] into weights, and updates the states.
inline void weigh_tile(const PrefillAttention& task, int first_key, int keys, float* scores,
                       QueryStates& states) {
  const auto window = static_cast<float>(task.window > 0 ? task.window : 1 << 30);
  const bool all_visible = static_cast<float>(first_key + keys - 1) <= states.positions[0] &&
                           static_cast<float>(first_key) > states.positions[kQueryBlock - 1] - window;
  for (int key = 0; key < keys && (task.rule.cap > 0 || !all_visible); ++key) {
    for (int lane = 0; lane < kQueryBlock; lane += kLanes) {
      Floats score = load(scores + key * kQueryBlock + lane);
      if (task.rule.cap > 0) score = soft_cap(score, task.rule.cap * kLog2E);
      const Floats age = load(states.positions + lane) - splat(static_cast<float>(first_key + key));
      const auto visible = hn::And(age >= splat(0), age < splat(window));
      store(hn::IfThenElse(visible, score, splat(kMaskedScore)), scores + key * kQueryBlock + lane);
    }
  }
  Floats tops[kPanelVectors];  // side by side, so that no maximum waits for the one before
  STRIDEWISE_UNROLL
  for (int vector = 0; vector < kPanelVectors; ++vector) tops[vector] = load(states.tops + vector * kLanes);
  for (int key = 0; key < keys; ++key) {
    STRIDEWISE_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector)
      tops[vector] = hn::Max(tops[vector], load(scores + key * kQueryBlock + vector * kLanes));
  }
  STRIDEWISE_UNROLL
  for (int lane = 0; lane < kQueryBlock; lane += kLanes) {
    float* column = scores + lane;
    const Floats top = tops[lane / kLanes];
    const Floats shrink = softmax_weight(load(states.tops + lane) - top);
    Floats sum = load(states.sums + lane) * shrink;
    for (int key = 0; key < keys; ++key) {
      const Floats weight = softmax_weight(load(column + key * kQueryBlock) - top);
      store(weight, column + key * kQueryBlock);
      sum += weight;
    }
    store(top, states.tops + lane);
    store(sum, states.sums + lane);
    store(shrink, states.shrinks + lane);
  }
}

/// A block of queries on its way through the keys.
struct QueryBlock {
  float* queries;  ///< [dim][query]
  float* outputs;  ///< [dim][query]
  float* scores;   ///< [key][query]
  QueryStates states;
  float query_scales[kQueryBlock];  ///< of 16-bit queries
};

inline void attend_float_tile(const PrefillAttention& task, int first, int keys, bool accumulate,
                              QueryBlock& block) {
  const int dims = task.head_dim;
  const int64_t offset = int64_t{first} * dims;
  const int64_t tile_bytes = int64_t{keys} * dims * 4;
  multiply_rows({.a = task.keys + offset,
                 .a_row_stride = dims,
                 .a_depth_stride = 1,
                 .b = block.queries,
                 .depth = dims,
                 .out = {block.scores, kQueryBlock},
                 .accumulate = false,
                 .ahead = address_of(task.values + offset),
                 .ahead_bytes = tile_bytes},
                keys);
  weigh_tile(task, first, keys, block.scores, block.states);
  for (int i = 0; accumulate && i < dims * kQueryBlock; i += kLanes)
    store(load(block.outputs + i) * load(block.states.shrinks + i % kQueryBlock), block.outputs + i);
  multiply_rows({.a = task.values + offset,
                 .a_row_stride = 1,
                 .a_depth_stride = dims,
                 .b = block.scores,
                 .depth = keys,
                 .out = {block.outputs, kQueryBlock},
                 .accumulate = accumulate,
                 .ahead = address_of(task.keys + offset) + tile_bytes,
                 .ahead_bytes = tile_bytes},
                dims);
}

/// `first` is even.
inline void attend_int16_tile(const PrefillAttention& task, int first, int keys, bool accumulate,
                              QueryBlock& block) {
  const Int16Head& head = task.codes;
  const int dims = task.head_dim;
  const int64_t offset = int64_t{first} * dims;
  const int64_t tile_bytes = int64_t{keys} * dims * 2;
  multiply_rows(Int16Product{.a = head.keys + offset,
                             .a_row_stride = dims,
                             .a_depth_stride = 2,
                             .b = block.queries,
                             .depth = dims / 2,
                             .out = block.scores,
                             .row_scales = head.key_scales + first,
                             .column_scales = block.query_scales,
                             .kept = nullptr,
                             .ahead = address_of(head.values + offset),
                             .ahead_bytes = tile_bytes},
                keys);
  weigh_tile(task, first, keys, block.scores, block.states);
  float weight_scales[kQueryBlock];
  round_weights(block.scores, keys, head.value_scales + first, weight_scales);
  multiply_rows(Int16Product{.a = head.values + offset,
                             .a_row_stride = 2,
                             .a_depth_stride = 2 * int64_t{dims},
                             .b = block.scores,
                             .depth = ceil_div(keys, 2),
                             .out = block.outputs,
                             .row_scales = nullptr,
                             .column_scales = weight_scales,
                             .kept = accumulate ? block.states.shrinks : nullptr,
                             .ahead = address_of(head.keys + offset) + tile_bytes,
                             .ahead_bytes = tile_bytes},
                dims);
}

/// Where each query's head lies in rows of tokens. Spare lanes repeat the last query.
HWY_INLINE std::array<float*, kQueryBlock> heads_of_queries(const PrefillAttention& task, FloatRows rows) {
  std::array<float*, kQueryBlock> heads;
  int token = task.first_query / task.group;
  int member = task.first_query % task.group;
  for (int lane = 0; lane < kQueryBlock; ++lane) {
    heads[lane] = rows.row(token) + member * task.head_dim;
    if (lane + 1 >= task.query_count || ++member < task.group) continue;
    member = 0;
    ++token;
  }
  return heads;
}

inline void gather_queries(const PrefillAttention& task, float* queries) {
  const std::array<float*, kQueryBlock> heads = heads_of_queries(task, task.queries);
  const Floats factor = splat(task.rule.scale * kLog2E);
  for (int first = 0; first < kQueryBlock; first += kLanes) {
    for (int d = 0, left = task.head_dim; left > 0; d += kLanes, left -= kLanes) {
      Floats square[kLanes];
      STRIDEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = load_some(heads[first + i] + d, left) * factor;
      transpose(square);
      STRIDEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < left) store(square[i], queries + (d + i) * kQueryBlock + first);
      }
    }
  }
}

inline void scatter_outputs(const PrefillAttention& task, const QueryBlock& block) {
  const std::array<float*, kQueryBlock> heads = heads_of_queries(task, task.out);
  for (int first = 0; first < task.query_count; first += kLanes) {
    const Floats factors = splat(1) / load(block.states.sums + first);
    for (int d = 0, left = task.head_dim; left > 0; d += kLanes, left -= kLanes) {
      Floats square[kLanes];
      STRIDEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i)
        square[i] = load(block.outputs + (d + std::min(i, left - 1)) * kQueryBlock + first) * factors;
      transpose(square);
      STRIDEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i) store_some(square[i], heads[first + i] + d, left);
    }
  }
}

inline void attend_prefill(const PrefillAttention& task, float* scratch) {
  const int dims = task.head_dim;
  float* queries = scratch;
  float* outputs = queries + dims * kQueryBlock;
  QueryBlock block = {.queries = queries, .outputs = outputs, .scores = outputs + dims * kQueryBlock};
  QueryStates& states = block.states;
  gather_queries(task, queries);
  for (int lane = 0; lane < kQueryBlock; ++lane) {
    const int token = (task.first_query + std::min(lane, task.query_count - 1)) / task.group;
    states.positions[lane] = static_cast<float>(task.first_position + token);
    const int member = (task.first_query + std::min(lane, task.query_count - 1)) % task.group;
    states.tops[lane] = task.sinks != nullptr ? task.sinks[member] * kLog2E : kLeastTopScore;
    states.sums[lane] = task.sinks != nullptr ? 1 : 0;
  }

  const bool int16 = task.codes.keys != nullptr;
  if (int16) round_queries(queries, dims, block.query_scales);

  const int oldest =
      task.window > 0 ? std::max(static_cast<int>(states.positions[0]) + 1 - task.window, 0) : 0;
  const int begin = oldest - oldest % 2;  // 16-bit values lie in pairs
  const int end = static_cast<int>(states.positions[kQueryBlock - 1]) + 1;
  for (int first = begin; first < end; first += task.key_tile) {
    const int keys = std::min(task.key_tile, end - first);
    (int16 ? attend_int16_tile : attend_float_tile)(task, first, keys, first > begin, block);
  }

  scatter_outputs(task, block);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
