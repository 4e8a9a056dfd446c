// Causal attention over a prompt. Lanes run over queries, so the softmax needs no sums across lanes, and
// keys and values are used as they lie. Scores are in base 2.
#pragma once

#include "backends/cpu/kernels/exp.h"
#include "backends/cpu/kernels/float_product.h"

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
  for (int lane = 0; lane < kQueryBlock; lane += kLanes) {
    float* column = scores + lane;
    if (task.rule.cap > 0 || !all_visible) {
      for (int key = 0; key < keys; ++key) {
        Floats score = load(column + key * kQueryBlock);
        if (task.rule.cap > 0) score = soft_cap(score, task.rule.cap * kLog2E);
        const Floats age = load(states.positions + lane) - splat(static_cast<float>(first_key + key));
        const auto visible = hn::And(age >= splat(0), age < splat(window));
        store(hn::IfThenElse(visible, score, splat(kMaskedScore)), column + key * kQueryBlock);
      }
    }
    const Floats old_top = load(states.tops + lane);
    Floats top = old_top;
    for (int key = 0; key < keys; ++key) top = hn::Max(top, load(column + key * kQueryBlock));
    const Floats shrink = softmax_weight(old_top - top);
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

/// Where a query's head lies in rows of tokens. Spare lanes repeat the last query.
HWY_INLINE float* head_of_query(const PrefillAttention& task, FloatRows rows, int lane) {
  const int query = task.first_query + std::min(lane, task.query_count - 1);
  return rows.row(query / task.group) + query % task.group * task.head_dim;
}

inline void attend_prefill(const PrefillAttention& task, float* scratch) {
  const int dims = task.head_dim;
  float* queries = scratch;                       // [dim][query]
  float* outputs = queries + dims * kQueryBlock;  // [dim][query]
  float* scores = outputs + dims * kQueryBlock;   // [key][query]
  QueryStates states;
  for (int lane = 0; lane < kQueryBlock; ++lane) {
    const float* query = head_of_query(task, task.queries, lane);
    for (int d = 0; d < dims; ++d) queries[d * kQueryBlock + lane] = query[d] * (task.rule.scale * kLog2E);
    const int token = (task.first_query + std::min(lane, task.query_count - 1)) / task.group;
    states.positions[lane] = static_cast<float>(task.first_position + token);
    states.tops[lane] = kLeastTopScore;
    states.sums[lane] = 0;
  }

  const int begin =
      task.window > 0 ? std::max(static_cast<int>(states.positions[0]) + 1 - task.window, 0) : 0;
  const int end = static_cast<int>(states.positions[kQueryBlock - 1]) + 1;
  for (int first = begin; first < end; first += task.key_tile) {
    const int keys = std::min(task.key_tile, end - first);
    const int64_t offset = int64_t{first} * dims;
    const int64_t tile_bytes = int64_t{keys} * dims * 4;
    multiply_rows({task.keys + offset,
                   dims,
                   1,
                   queries,
                   dims,
                   {scores, kQueryBlock},
                   false,
                   address_of(task.values + offset),
                   tile_bytes},
                  keys);
    weigh_tile(task, first, keys, scores, states);
    for (int i = 0; first > begin && i < dims * kQueryBlock; i += kLanes) {
      store(load(outputs + i) * load(states.shrinks + i % kQueryBlock), outputs + i);
    }
    multiply_rows({task.values + offset,
                   1,
                   dims,
                   scores,
                   keys,
                   {outputs, kQueryBlock},
                   first > begin,
                   address_of(task.keys + offset) + tile_bytes,
                   tile_bytes},
                  dims);
  }

  for (int lane = 0; lane < task.query_count; ++lane) {
    float* out = head_of_query(task, task.out, lane);
    const float factor = 1 / states.sums[lane];
    for (int d = 0; d < dims; ++d) out[d] = outputs[d * kQueryBlock + lane] * factor;
  }
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
