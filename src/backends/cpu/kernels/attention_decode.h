// One-token attention over a span of a cache, and the merge of such spans. Scores are in base 2.
#pragma once

#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/cache_products.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::STRIDEWISE_ISA {

/// Each has a row for every head of a pass, [index][pair], but for the scales, which the heads share.
struct DecodeScratch {
  FloatRows queries[2];  ///< an int4 cache is read in two parts, each with half of the dimensions
  FloatRows outputs;
  FloatRows scores[2];
  float* key_scales;
  float* value_scales;
  float* masked_scores;
};

HWY_INLINE DecodeScratch divide_scratch(const DecodeAttention& task, float* scratch) {
  const int64_t dim_row = decode_row_floats(task.keys->head_dim, task.lane_count);
  const int64_t span_row = decode_row_floats(task.positions, task.lane_count);
  const int64_t dim_rows = kMostHeadsAtOnce * dim_row;
  float* scores = scratch + 3 * dim_rows;
  float* rest = scores + span_row * 2 * kMostHeadsAtOnce;
  return {{{scratch, dim_row}, {scratch + dim_rows, dim_row}},
          {scratch + 2 * dim_rows, dim_row},
          {{scores, span_row}, {scores + kMostHeadsAtOnce * span_row, span_row}},
          rest,
          rest + span_row,
          rest + 2 * span_row};
}

/// The factors from levels to values, [position][pair].
inline void gather_scales(const DecodeAttention& task, const CachePlane& plane, float* out) {
  const int64_t pairs = task.lane_count;
  const int64_t stride = plane.scale_strides[kSequenceAxis];
  const float factor = 1 / kLargestLevel;
  for (int pair = 0; pair < pairs; ++pair) {
    const uint16_t* scales =
        plane.scale_at(task.lanes[pair].slot, task.first_position, task.lanes[pair].head);
    for (int s = 0; s < task.positions; ++s)
      out[s * pairs + pair] = bf16_to_float(scales[s * stride]) * factor;
  }
  store(splat(0), out + task.positions * pairs);
}

/// One head's scaled query, [dimension][pair], followed by zeros.
inline void gather_query(const DecodeAttention& task, int head, int part, float* out) {
  const int64_t pairs = task.lane_count;
  const int dims = task.keys->stored_dims();
  const float factor = task.rule.scale * kLog2E;
  for (int pair = 0; pair < pairs; ++pair) {
    const float* query = task.lanes[pair].queries + head * task.keys->head_dim + part * dims;
    if (pairs == 1) {
      for (int d = 0; d < dims; d += kLanes) store(load_some(query + d, dims - d) * splat(factor), out + d);
    } else {
      for (int d = 0; d < dims; ++d) out[d * pairs + pair] = query[d] * factor;
    }
  }
  store(splat(0), out + dims * pairs);
}

HWY_INLINE const uint8_t* span_start(const DecodeAttention& task, const CachePlane& plane) {
  return plane.at(task.lanes[0].slot, task.first_position, task.lanes[0].head);
}

/// A product with one part of the span, which meanwhile asks for the like-shaped span at `next`.
HWY_INLINE CacheProduct span_product(const DecodeAttention& task, const CachePlane& plane, PlaneWalk walk,
                                     const LaneMap& map, int part, const uint8_t* next) {
  const int64_t bytes = element_bytes(plane.type);
  const uint8_t* start = span_start(task, plane);
  return {.cache = start,
          .y_bytes = plane.strides[walk.dims_inside ? kSequenceAxis : kDimAxis] * bytes,
          .vector_bytes = bytes * map.steps * walk.period,
          .y_count = walk.dims_inside ? task.positions : plane.stored_dims(),
          .x_vectors = ceil_div(walk.dims_inside ? plane.stored_dims() : task.positions, map.steps),
          .nibble_shift = 4 * part,
          .ahead = next != nullptr ? address_of(next) - address_of(start) : 0};
}

/// Replaces one head's scores by weights, and reports their top score and sum.
inline void weigh_span(const DecodeAttention& task, const LaneMap& map, const DecodeScratch& scratch, int row,
                       int head) {
  float begins[kLanes] = {};
  float ends[kLanes] = {};
  for (int pair = 0; pair < map.pairs; ++pair) {
    begins[pair] = static_cast<float>(task.lanes[pair].begin - task.first_position);
    ends[pair] = static_cast<float>(std::min(task.lanes[pair].end - task.first_position, task.positions));
  }
  const Floats begin = pick_lanes(load(begins), map.pair_of_lane);
  const Floats end = pick_lanes(load(ends), map.pair_of_lane);
  const int count = task.positions * map.pairs;
  const int used = map.used;
  const float cap = task.rule.cap * kLog2E;
  const bool two_parts = task.keys->parts() == 2;
  const bool scaled_keys = is_quantized(task.keys->type);
  const bool scaled_values = is_quantized(task.values->type);
  float* scores = scratch.scores[0].row(row);

  Floats top = splat(kLeastTopScore);
  Floats position = map.step_of_lane;
  const Floats step = splat(static_cast<float>(map.steps));
  for (int i = 0; i < count; i += used, position += step) {
    Floats score = load(scores + i);
    if (two_parts) score += load(scratch.scores[1].row(row) + i);
    if (scaled_keys) score *= load(scratch.key_scales + i);
    if (cap > 0) score = soft_cap(score, cap);
    score = hn::IfThenElse(hn::And(position >= begin, position < end), score, splat(kMaskedScore));
    store(score, scratch.masked_scores + i);
    top = hn::Max(top, score);
  }
  top = pick_lanes(max_steps(map, top), map.pair_of_lane);

  Floats sum = splat(0);
  for (int i = 0; i < count; i += used) {
    const Floats weight = softmax_weight(load(scratch.masked_scores + i) - top);
    sum += weight;
    store(scaled_values ? weight * load(scratch.value_scales + i) : weight, scores + i);
  }

  float tops[kLanes];
  float sums[kLanes];
  store(top, tops);
  store(sum_steps(map, sum), sums);
  const int dims = task.values->head_dim;
  for (int pair = 0; pair < map.pairs; ++pair) {
    float* partial = task.lanes[pair].partials + head * (dims + 2);
    partial[dims] = tops[pair];
    partial[dims + 1] = sums[pair];
  }
}

inline void scatter_output(const DecodeAttention& task, int head, const float* output) {
  const int64_t pairs = task.lane_count;
  const int dims = task.values->head_dim;
  for (int pair = 0; pair < pairs; ++pair) {
    float* partial = task.lanes[pair].partials + head * (dims + 2);
    if (pairs == 1) {
      std::copy_n(output, dims, partial);
    } else {
      for (int d = 0; d < dims; ++d) partial[d] = output[d * pairs + pair];
    }
  }
}

inline void attend_decode(const DecodeAttention& task, float* memory) {
  const CachePlane& keys = *task.keys;
  const CachePlane& values = *task.values;
  const LaneMap key_map = map_lanes(task.lane_count, task.key_walk.period);
  const bool same_period = task.value_walk.period == task.key_walk.period;
  const LaneMap value_map = same_period ? key_map : map_lanes(task.lane_count, task.value_walk.period);
  // Weights must be padded with zeros for the wider of the two maps.
  const LaneMap& map = value_map.steps > key_map.steps ? value_map : key_map;
  // A product can fetch ahead only a span of its own shape.
  const bool alike = task.next_values == nullptr;
  const DecodeScratch scratch = divide_scratch(task, memory);
  if (is_quantized(keys.type)) gather_scales(task, keys, scratch.key_scales);
  if (is_quantized(values.type)) gather_scales(task, values, scratch.value_scales);

  // A large group takes several passes. Only the first comes from memory.
  for (int first = 0, passes = ceil_div(task.group, kHeadsAtOnce); passes > 0; --passes) {
    const int heads = ceil_div(task.group - first, passes);
    for (int part = 0; part < keys.parts(); ++part) {
      for (int h = 0; h < heads; ++h) gather_query(task, first + h, part, scratch.queries[part].row(h));
      CacheProduct product = span_product(task, keys, task.key_walk, key_map, part,
                                          alike ? span_start(task, values) : task.next_keys);
      product.factors = scratch.queries[part];
      product.out = scratch.scores[part];
      multiply_cache(keys.type, product, key_map, heads, /*folds=*/task.key_walk.dims_inside);
    }
    for (int h = 0; h < heads; ++h) weigh_span(task, map, scratch, h, first + h);
    for (int part = 0; part < values.parts(); ++part) {
      CacheProduct product = span_product(task, values, task.value_walk, value_map, part,
                                          alike ? task.next_keys : task.next_values);
      product.factors = scratch.scores[0];
      product.out = {scratch.outputs.data + part * values.stored_dims() * map.pairs, scratch.outputs.stride};
      multiply_cache(values.type, product, value_map, heads, /*folds=*/!task.value_walk.dims_inside);
    }
    for (int h = 0; h < heads; ++h) scatter_output(task, first + h, scratch.outputs.row(h));
    first += heads;
  }
}

inline void merge_partials(const PartialRun& run, int head_dim, float* out) {
  const float sink = run.sink != nullptr ? *run.sink * kLog2E : kMaskedScore;
  float top = std::max(sink, kLeastTopScore);
  for (int i = 0; i < run.count; ++i) top = std::max(top, run.first[i * run.stride + head_dim]);
  std::fill_n(out, head_dim, 0.0F);
  float sum = run.sink != nullptr ? hn::GetLane(softmax_weight(splat(sink - top))) : 0;
  for (int i = 0; i < run.count; ++i) {
    const float* partial = run.first + i * run.stride;
    const float weight = hn::GetLane(softmax_weight(splat(partial[head_dim] - top)));
    sum += weight * partial[head_dim + 1];
    add_scaled(out, partial, weight, head_dim);
  }
  scale_and_cap(out, {.scale = 1 / sum}, head_dim);
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
HWY_AFTER_NAMESPACE();
