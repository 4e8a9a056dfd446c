// The hot kernels by themselves, on one thread with their data in cache, for each instruction set present.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <string>
#include <utility>

#include "backends/cpu/kv_cache.h"
#include "backends/cpu/weight_plan.h"
#include "base/numbers.h"

namespace stridewise::cpu {
namespace {

// SmolLM2-135M's sizes.
constexpr int kWidth = 576;
constexpr int kBlocks = kWidth / kBlockColumns;
constexpr int kHeadDim = 64;
constexpr int kGroup = 3;
constexpr int64_t kArenaBytes = 16 << 20;

float* take_noise(Arena& arena, int count) {
  float* values = arena.take<float>({count});
  for (int i = 0; i < count; ++i)
    values[i] = static_cast<float>(static_cast<int16_t>(mix_bits(i))) * 0x1p-15F;
  return values;
}

void count_operations(benchmark::State& state, double multiply_adds) {
  state.counters["ops"] = {2 * multiply_adds, benchmark::Counter::kIsIterationInvariantRate};
}

Activations take_input(Arena& arena, const Kernels& kernels, const MatrixFormat& format, int tokens) {
  const Activations input = {
      arena.take<float>({tokens, kWidth}), arena.take<ActivationBlock>({tokens, kBlocks}), kBlocks,
      kernels.narrow_sums ? ActivationLimit::norms : ActivationLimit::none, format.rotated_blocks()};
  kernels.store_activations({take_noise(arena, tokens * kWidth), kWidth}, tokens, 0, kBlocks, input);
  return input;
}

void matrix_product(benchmark::State& state, const Kernels* kernels, MatrixFormat format) {
  const int tokens = static_cast<int>(state.range(0));
  Arena arena(kArenaBytes, true);
  const PackedMatrix matrix = {format, arena.take<uint8_t>({kBlocks, format.block_bytes()}), 1, kBlocks};
  const float* block = take_noise(arena, format.bodies * kPanelRows * kBlockColumns);
  for (int i = 0; i < kBlocks; i += format.bodies)
    kernels->pack_blocks(block, format, {}, matrix.data + format.header_at(i));
  const Activations input = take_input(arena, *kernels, format, tokens);
  const FloatRows out = {arena.take<float>({tokens, kPanelRows}), kPanelRows};
  while (state.KeepRunning()) kernels->product_for(format)(matrix, 0, input, tokens, {out});
  count_operations(state, 1.0 * tokens * kPanelRows * kWidth);
}

void quantize_row(benchmark::State& state, const Kernels* kernels) {
  Arena arena(kArenaBytes, true);
  Activations input = take_input(arena, *kernels, {.rotated = true, .bodies = 2}, 1);
  float* row = std::exchange(input.floats, nullptr);
  while (state.KeepRunning()) kernels->store_activations({row}, 1, 0, kBlocks, input);
  state.SetItemsProcessed(state.iterations() * kWidth);
}

void prefill_attention(benchmark::State& state, const Kernels* kernels, bool int16) {
  const int context = static_cast<int>(state.range(0));
  Arena arena(kArenaBytes, true);
  PrefillAttention task = {.queries = {take_noise(arena, kQueryBlock * kHeadDim), kHeadDim},
                           .out = {arena.take<float>({kQueryBlock, kHeadDim}), kHeadDim},
                           .first_position = context - kQueryBlock,
                           .query_count = kQueryBlock,
                           .head_dim = kHeadDim,
                           .keys = take_noise(arena, context * kHeadDim),
                           .values = take_noise(arena, context * kHeadDim)};
  if (int16) {
    task.codes = {arena.take<int16_t>({context, kHeadDim}), arena.take<int16_t>({context, kHeadDim}),
                  arena.take<float>({context}), arena.take<float>({context})};
    for (int at = 0; at < context; ++at)
      kernels->store_int16(task.codes, at, kHeadDim, task.keys + at * kHeadDim, task.values + at * kHeadDim);
  }
  float* scratch = arena.take<float>({prefill_scratch_floats(kHeadDim, kKeyTile)});
  while (state.KeepRunning()) kernels->attend_prefill(task, scratch);
  count_operations(state, 2.0 * kQueryBlock * context * kHeadDim);
}

void decode_attention(benchmark::State& state, const Kernels* kernels, CacheType type, bool dims_inside) {
  const AxisOrder order = dims_inside ? AxisOrder{0, 2, 1, 3} : AxisOrder{0, 2, 3, 1};
  constexpr int kPositions = 256;
  Arena arena(kArenaBytes, true);
  const KvCache cache = take_cache(arena, {.layers = {{.attention = {.kv_heads = 1, .head_dim = kHeadDim}}}},
                                   {.key_type = type, .value_type = type}, {1, kPositions, {order, order}},
                                   CacheUse::slots, kernels->lanes);
  const float* noise = take_noise(arena, kPositions + kGroup * kHeadDim);
  for (int position = 0; position < kPositions; ++position) {
    for (const CachePlane& plane : {cache.layers[0].keys, cache.layers[0].values})
      kernels->store_in_cache(plane, 0, position, noise + position);
  }
  DecodeAttention task = {.keys = &cache.layers[0].keys,
                          .values = &cache.layers[0].values,
                          .key_walk = {dims_inside},
                          .value_walk = {dims_inside},
                          .positions = kPositions,
                          .group = kGroup};
  task.lanes[0] = {
      .end = kPositions, .queries = noise, .partials = arena.take<float>({kGroup, kHeadDim + 2})};
  float* scratch = arena.take<float>({decode_scratch_floats(kHeadDim, kPositions, 1)});
  while (state.KeepRunning()) kernels->attend_decode(task, scratch);
  count_operations(state, 2.0 * kGroup * kPositions * kHeadDim);
}

void register_cases(const Kernels* kernels) {
  const auto add = [&](const std::string& name, auto function, auto... arguments) {
    return benchmark::RegisterBenchmark(fmt::format("{}/{}", kernels->isa, name).c_str(), function, kernels,
                                        arguments...);
  };
  for (const auto& [name, format] :
       {std::pair{"int8", MatrixFormat{WeightFormat::q8, false, kernels->narrow_sums, true, true, 2}},
        {"q8_0", {WeightFormat::q8, false, false, true}},
        {"int4", {WeightFormat::q4, false, false, true}},
        {"int8w", {WeightFormat::q8}},
        {"bf16", {WeightFormat::bf16}},
        {"f32", {WeightFormat::f32}}}) {
    add(fmt::format("matmul/{}/tokens", name), matrix_product, format)->Arg(1)->Arg(16)->Arg(96);
  }
  add("quantize_row", quantize_row);
  add("prefill_attention/f32/context", prefill_attention, false)->Arg(512)->Arg(2048);
  add("prefill_attention/int16/context", prefill_attention, true)->Arg(512)->Arg(2048);
  for (const auto& [name, type] :
       {std::pair{"f16", CacheType::f16}, {"int8", CacheType::int8}, {"int4", CacheType::int4}}) {
    add(fmt::format("decode_attention/{}/along_dim", name), decode_attention, type, true);
    add(fmt::format("decode_attention/{}/along_seq", name), decode_attention, type, false);
  }
}

}  // namespace
}  // namespace stridewise::cpu

int main(int argc, char** argv) {
  for (const auto* kernels : stridewise::cpu::available_kernels()) stridewise::cpu::register_cases(kernels);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
