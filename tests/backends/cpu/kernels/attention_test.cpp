#include "kernel_test.h"

namespace stridewise::cpu {
namespace {

STRIDEWISE_KERNEL_SUITE(AttentionKernels);

std::vector<plain::Vector> rows_of(const std::vector<float>& values, int dims, int begin, int end) {
  std::vector<plain::Vector> rows;
  for (int row = begin; row < end; ++row) rows.push_back(widened(&values[row * dims], dims));
  return rows;
}

// The last `tokens` of `length` tokens attend to all before them.
struct Prompt {
  int dims, group, window, key_tile;
  float cap;
  int length = 154;
  int tokens = 23;
  std::vector<float> queries, keys, values;

  ScoreRule rule() const { return {0.3F, cap}; }
};

std::vector<float> attend_prompt(const Kernels& kernels, Prompt& prompt, bool int16) {
  const int dims = prompt.dims;
  const int row = prompt.group * dims;
  std::vector<float> out(prompt.queries.size());
  std::vector<float> scratch(prefill_scratch_floats(dims, prompt.key_tile));
  std::vector<int16_t> keys(prompt.keys.size());
  std::vector<int16_t> values(round_up(prompt.length, 2) * dims, -1);  // what an earlier prompt left
  std::vector<float> key_scales(prompt.length);
  std::vector<float> value_scales(prompt.length);
  const Int16Head codes = {keys.data(), values.data(), key_scales.data(), value_scales.data()};
  for (int at = 0; at < prompt.length; ++at)
    kernels.store_int16(codes, at, dims, &prompt.keys[at * dims], &prompt.values[at * dims]);
  for (int first = 0; first < prompt.tokens * prompt.group; first += kQueryBlock) {
    kernels.attend_prefill({.queries = {prompt.queries.data(), row},
                            .out = {out.data(), row},
                            .first_position = prompt.length - prompt.tokens,
                            .first_query = first,
                            .query_count = std::min(kQueryBlock, prompt.tokens * prompt.group - first),
                            .group = prompt.group,
                            .head_dim = dims,
                            .keys = int16 ? nullptr : prompt.keys.data(),
                            .values = int16 ? nullptr : prompt.values.data(),
                            .window = prompt.window,
                            .key_tile = prompt.key_tile,
                            .rule = prompt.rule(),
                            .codes = int16 ? codes : Int16Head{}},
                           scratch.data());
  }
  return out;
}

void expect_full_attention(const Kernels& kernels, Prompt& prompt, bool int16, double tolerance) {
  const int dims = prompt.dims;
  const std::vector<float> out = attend_prompt(kernels, prompt, int16);
  for (int query = 0; query < prompt.tokens * prompt.group; ++query) {
    const int end = prompt.length - prompt.tokens + query / prompt.group + 1;
    const int begin = prompt.window > 0 ? std::max(end - prompt.window, 0) : 0;
    const plain::Vector expected =
        plain::attend(widened(&prompt.queries[query * dims], dims), rows_of(prompt.keys, dims, begin, end),
                      rows_of(prompt.values, dims, begin, end), prompt.rule());
    ASSERT_TRUE(all_near(&out[query * dims], expected, tolerance)) << dims << " dims, query " << query;
  }
}

TEST_P(AttentionKernels, PrefillMatchesFullAttention) {
  for (Prompt prompt : {Prompt{64, 3, 0, kKeyTile, 0},
                        {10, 1, 0, 200, 0},
                        {22, 5, 9, kKeyTile, 3},
                        {22, 5, 10, kKeyTile, 0, 301},
                        {2, 1, 0, kKeyTile, 0, 1, 1},
                        {128, 4, 140, kKeyTile, 0}}) {
    prompt.queries = normal(prompt.tokens * prompt.group * prompt.dims);
    prompt.keys = normal(prompt.length * prompt.dims);
    prompt.values = normal(prompt.keys.size());
    expect_full_attention(*kernels, prompt, false, 2e-5);
    if (prompt.key_tile == kKeyTile) expect_full_attention(*kernels, prompt, true, 2e-3);
  }
}

// The largest sums come from vectors that all point one way, along an axis or a diagonal.
TEST_P(AttentionKernels, Int16SumsHoldTheirLargestInputs) {
  for (const int dims : {2, 64, kLargestHeadDim}) {
    for (const int used : {1, dims}) {
      for (const float size : {0.0F, 1e-25F, -1.0F, 1.0F}) {
        Prompt prompt = {dims, 1, 0, kKeyTile, 0, kKeyTile + 1, 2};
        for (int i = 0; i < prompt.length * dims; ++i) {
          const float element = i % dims < used ? size / std::sqrt(static_cast<float>(used)) : 0;
          prompt.keys.push_back(i / dims % 2 == 0 ? element : 0);  // a wrapped score would favour the others
          prompt.values.push_back(i / dims % 2 == 0 ? element : element / 2);
          if (i < prompt.tokens * dims) prompt.queries.push_back(8 * element);
        }
        expect_full_attention(*kernels, prompt, true, 2e-3);
      }
    }
  }
}

// Real models put nearly all weight on a first token with a small value. The faint rest is the output.
TEST_P(AttentionKernels, Int16KeepsFaintWeightsBesideAStrongOne) {
  constexpr int kDims = 64;
  Prompt prompt = {kDims, 1, 0, kKeyTile, 0, 400, 1};
  prompt.queries.assign(kDims, 1);
  prompt.keys.assign(prompt.length * kDims, 0);
  prompt.values.assign(prompt.keys.size(), 1000);
  std::fill_n(prompt.keys.begin(), kDims, 0.7F);  // each other weight is 1.5e-6 of this one
  std::fill_n(prompt.values.begin(), kDims, 0.01F);
  expect_full_attention(*kernels, prompt, true, 2e-3);
}

// A cache of one slot whose heads are innermost, so that `heads` pairs lie side by side.
struct TestCache {
  TestCache(CacheType type, int positions, int heads, int dims, bool dims_inside, bool shared_scale)
      : bytes((positions * heads * dims + kMostLanes) * 4),
        scales(positions * heads),
        plane{type, bytes.data(), scales.data(), heads, dims} {
    plane.strides = {0, dims_inside ? plane.stored_dims() * heads : heads, 1,
                     dims_inside ? heads : positions * heads};
    plane.scale_strides = {0, heads, shared_scale ? 0 : 1, 0};
  }

  std::vector<uint8_t> bytes;
  std::vector<uint16_t> scales;
  CachePlane plane;
};

constexpr std::array kCacheTypes = {CacheType::f32, CacheType::f16, CacheType::bf16, CacheType::int8,
                                    CacheType::int4};

TEST_P(AttentionKernels, CachesKeepValuesToTheirPrecision) {
  constexpr std::array kRelativeErrors = {0.0, 0x1p-11, 0x1p-8, 1.01 / 127.5, 0.4};
  for (const CacheType type : kCacheTypes) {
    for (const bool shared_scale : {false, true}) {
      const TestCache cache(type, 3, 2, 22, shared_scale, shared_scale);
      const std::vector<float> row = normal(44);
      const std::vector<float> zeros(44);
      kernels->store_in_cache(cache.plane, 0, 1, row.data());
      kernels->store_in_cache(cache.plane, 0, 2, zeros.data());
      const double largest = std::max(*std::ranges::max_element(row), -*std::ranges::min_element(row));
      for (int head = 0; head < 2; ++head) {
        EXPECT_TRUE(all_near(&row[head * 22], plain::cached_head(cache.plane, 0, 1, head),
                             largest * kRelativeErrors[static_cast<int>(type)]));
        EXPECT_TRUE(all_near(zeros.data(), plain::cached_head(cache.plane, 0, 2, head), 0));
      }
    }
  }
}

TEST_P(AttentionKernels, Int8CacheFollowsMaxTextAndClamps) {
  const TestCache cache(CacheType::int8, 1, 1, 5, true, false);
  const std::vector<float> row = {255, -255, 5, 7, -1};  // times 127.5 / 255: 127.5, -127.5, 2.5, 3.5, -0.5
  kernels->store_in_cache(cache.plane, 0, 0, row.data());
  EXPECT_EQ(bf16_to_float(cache.scales[0]), 255);
  EXPECT_EQ(std::vector<int8_t>(cache.bytes.begin(), cache.bytes.begin() + 5),
            (std::vector<int8_t>{127, -128, 2, 4, 0}));
}

// Attends over two spans of such a cache, each head with a range of its own, and merges them.
void check_decode(const Kernels& kernels, const TestCache& keys, const TestCache& values,
                  DecodeAttention task, const std::vector<float>& queries) {
  const int dims = keys.plane.head_dim;
  const int partial_floats = task.group * (dims + 2);
  std::vector<float> partials(2 * task.lane_count * partial_floats);
  for (int span = 0; span < 2; ++span) {
    task.first_position = span * 21;
    task.positions = span == 0 ? 21 : 70;
    for (int head = 0; head < task.lane_count; ++head) {
      task.lanes[head] = {0,
                          head,
                          head * 5 % 30,
                          91 - head * 3,
                          &queries[head * task.group * dims],
                          &partials[(2 * head + span) * partial_floats]};
    }
    std::vector<float> scratch(decode_scratch_floats(dims, task.positions, task.lane_count), 1e30F);
    kernels.attend_decode(task, scratch.data());
  }
  for (int query = 0; query < task.lane_count * task.group; ++query) {
    const AttentionLane& lane = task.lanes[query / task.group];
    std::vector<plain::Vector> seen_keys;
    std::vector<plain::Vector> seen_values;
    for (int position = lane.begin; position < lane.end; ++position) {
      seen_keys.push_back(plain::cached_head(keys.plane, 0, position, lane.head));
      seen_values.push_back(plain::cached_head(values.plane, 0, position, lane.head));
    }
    std::vector<float> out(dims);
    const float* first = &partials[2 * lane.head * partial_floats + query % task.group * (dims + 2)];
    kernels.merge_partials({first, 2, partial_floats}, dims, out.data());
    ASSERT_TRUE(all_near(
        out.data(), plain::attend(widened(&queries[query * dims], dims), seen_keys, seen_values, task.rule),
        3e-5));
  }
}

TEST_P(AttentionKernels, DecodeMatchesFullAttentionForEveryTypeAndLaneShape) {
  int round = 0;
  for (const CacheType type : kCacheTypes) {
    for (const int heads : {1, 1, 2, 3, 5, 8, 19}) {
      for (const bool dims_inside : {false, true}) {
        const int dims = ++round % 3 == 0 ? 64 : 22;
        const int group = 1 + round % 7;
        const TestCache keys(type, 91, heads, dims, dims_inside, heads == 3);
        const TestCache values(heads == 2 ? CacheType::int4 : type, 91, heads, dims, dims_inside, heads == 3);
        for (int position = 0; position < 91; ++position) {
          kernels->store_in_cache(keys.plane, 0, position, normal(heads * dims).data());
          kernels->store_in_cache(values.plane, 0, position, normal(heads * dims).data());
        }
        SCOPED_TRACE(round);
        check_decode(*kernels, keys, values,
                     {.keys = &keys.plane,
                      .values = &values.plane,
                      .key_walk = {dims_inside, heads},
                      .value_walk = {dims_inside, heads},
                      .group = group,
                      .rule = {0.3F, round % 5 == 0 ? 2.0F : 0},
                      .lane_count = std::min(heads, kernels->lanes)},
                     normal(heads * group * dims));
      }
    }
  }
}

}  // namespace
}  // namespace stridewise::cpu
