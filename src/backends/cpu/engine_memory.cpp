#include "backends/cpu/engine_memory.h"

#include "backends/cpu/cpu_backend.h"
#include "engine/cache_sizes.h"

namespace stridewise::cpu {

std::array<CacheShape, 2> cache_shapes(const EngineSettings& settings) {
  return {{{settings.slots, settings.prefill_capacity, settings.prefill_orders()},
           {settings.slots, settings.ar_capacity, settings.ar_orders()}}};
}

std::array<KvCache, 2> take_caches(Arena& arena, const Architecture& architecture,
                                   const EngineSettings& settings, int vector_lanes) {
  const auto shapes = cache_shapes(settings);
  return {take_cache(arena, architecture, settings, shapes[kPrefillCache], CacheUse::slots, vector_lanes),
          take_cache(arena, architecture, settings, shapes[kArCache],
                     settings.draft_room > 0 ? CacheUse::slots_with_drafts : CacheUse::slots_but_states,
                     vector_lanes)};
}

int64_t scratch_floats(const Architecture& architecture, int key_tile,
                       const std::function<CacheWalk(int)>& walk_of) {
  int64_t floats = forward_scratch_floats(architecture);
  for (int layer = 0; layer < architecture.depth(); ++layer) {
    const AttentionSpec& spec = architecture.layers[layer].attention;
    if (spec.kv_heads > 0)
      floats = std::max({floats, prefill_scratch_floats(spec.head_dim, key_tile),
                         step_scratch_floats(spec, walk_of(layer))});
  }
  return round_up<int64_t>(floats, kBlockColumns);
}

EngineBuffers take_engine_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings, int vector_lanes) {
  const int prompt_chunk = std::min(chunk_tokens_of(architecture), settings.prefill_capacity);
  const int64_t step_tokens = int64_t{settings.slots} + settings.draft_room;
  EngineBuffers buffers;
  buffers.forward =
      take_forward_buffers(arena, architecture, std::max<int64_t>(settings.prefill_capacity, step_tokens),
                           std::max<int64_t>(prompt_chunk, step_tokens));
  buffers.prompt = take_prompt_buffers(arena, architecture, settings, prompt_chunk);
  int64_t scratch = 0;
  int64_t spans = 0;
  Arena counter;
  for (const KvCache& cache : take_caches(counter, architecture, settings, vector_lanes)) {
    scratch = std::max(scratch, scratch_floats(architecture, buffers.prompt.key_tile,
                                               [&](int layer) { return cache.layers[layer].walk; }));
    int most = 0;
    for (int layer = 0; layer < architecture.depth(); ++layer)  // a window's two ends may lie in one span
      most = std::max(
          most, cache.layers[layer].walk.spans + (architecture.layers[layer].attention.window > 0 ? 1 : 0));
    spans += most;
  }
  buffers.step = take_step_buffers(arena, architecture, step_tokens, spans);
  buffers.step.drafts = take_draft_buffers(arena, architecture, 1, settings.draft_room);
  buffers.logits = take_rows(arena, step_tokens, architecture.vocab);
  buffers.scratch = {arena.take<float>({settings.threads, scratch}), scratch};
  return buffers;
}

PrefixBuffers take_prefix_buffers(Arena& arena, const Architecture& architecture,
                                  const EngineSettings& settings) {
  return {take_cache(arena, architecture, settings,
                     {1, settings.prefill_capacity, {{0, 1, 2, 3}, {0, 1, 2, 3}}}, CacheUse::slots, 1),
          take_rows(arena, 1, architecture.vocab)};
}

EngineBytes engine_bytes(const Architecture& architecture, const EngineSettings& settings) {
  EngineBytes bytes;
  for (const LayerSpec& layer : architecture.layers) {
    const int64_t positions =
        tokens_seen(layer, settings.prefill_capacity) +
        (settings.draft_room > 0 ? settings.ar_capacity : tokens_seen(layer, settings.ar_capacity));
    const int64_t slot_bytes =
        saturating_product({positions, entry_bytes(layer, settings)}) + state_bytes(architecture, layer);
    bytes.cache = saturating_product({bytes.cache + saturating_product({settings.slots, slot_bytes})});
  }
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
