#include "backends/cpu/engine_memory.h"

#include "backends/cpu/cpu_backend.h"

namespace stridewise::cpu {
namespace {

std::array<CacheShape, 2> cache_shapes(const EngineSettings& settings) {
  return {{{settings.slots, settings.prefill_capacity, settings.prefill_orders()},
           {settings.slots, settings.ar_capacity, settings.ar_orders()}}};
}

}  // namespace

std::array<KvCache, 2> take_caches(Arena& arena, const Architecture& architecture,
                                   const EngineSettings& settings) {
  const auto shapes = cache_shapes(settings);
  return {take_cache(arena, architecture, settings, shapes[kPrefillCache]),
          take_cache(arena, architecture, settings, shapes[kArCache])};
}

EngineBuffers take_engine_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings, int vector_lanes) {
  const int prompt_chunk = std::min(kChunkTokens, settings.prefill_capacity);
  EngineBuffers buffers;
  buffers.forward =
      take_forward_buffers(arena, architecture, std::max(settings.prefill_capacity, settings.slots),
                           std::max(prompt_chunk, settings.slots));
  buffers.prompt = take_prompt_buffers(arena, architecture, settings, prompt_chunk);
  int64_t scratch = std::max(forward_scratch_floats(architecture),
                             prefill_scratch_floats(architecture.head_dim, buffers.prompt.key_tile));
  int64_t spans = 0;
  for (const int cache : {kPrefillCache, kArCache}) {
    const CacheWalk& walk = buffers.walks[cache] =
        plan_walk(architecture, cache_shapes(settings)[cache], settings.attention, vector_lanes);
    scratch = std::max(scratch, step_scratch_floats(architecture, walk));
    spans += walk.spans;
  }
  buffers.step = take_step_buffers(arena, architecture, settings.slots, spans);
  buffers.logits = take_rows(arena, settings.slots, architecture.vocab);
  scratch = round_up<int64_t>(scratch, kBlockColumns);
  buffers.scratch = {arena.take<float>({settings.threads, scratch}), scratch};
  return buffers;
}

PrefixBuffers take_prefix_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings) {
  return {
      take_cache(arena, architecture, settings, {1, settings.prefill_capacity, {{0, 1, 2, 3}, {0, 1, 2, 3}}}),
      take_rows(arena, 1, architecture.vocab)};
}

EngineBytes engine_bytes(const Architecture& architecture, const EngineSettings& settings) {
  EngineBytes bytes;
  for (const CacheShape& shape : cache_shapes(settings))
    bytes.cache += cache_bytes(architecture, settings, shape);
  bytes.prefix = bytes_needed([&](Arena& arena) { take_prefix_buffers(arena, architecture, settings); });
  bytes.buffers = bytes_needed([&](Arena& arena) {
    take_engine_buffers(arena, architecture, settings, available_kernels()[0]->lanes);
  });
  if (settings.sampling.strategy !=
      SamplingStrategy::greedy) {  // each thread's sampler has two rows of logits
    bytes.buffers += saturating_product({settings.threads, architecture.vocab, 2 * sizeof(float)});
  }
  return bytes;
}

}  // namespace stridewise::cpu
