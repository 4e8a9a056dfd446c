#include "backends/cpu/cache_fill.h"

namespace stridewise::cpu {

// The first layer is written token by token; the others are copies of it.
void fill_cache(const Runtime& runtime, const KvCache& cache, int positions, uint64_t seed) {
  if (positions == 0) return;
  const int width = runtime.architecture.kv_width();
  runtime.pool.run(2, [&](int is_values, int thread) {
    const CachePlane& plane = is_values != 0 ? cache.values[0] : cache.keys[0];
    float* row = runtime.scratch.row(thread);
    uint64_t counter = mix_bits(2 * seed + is_values);
    for (int slot = 0; slot < cache.shape.slots; ++slot) {
      for (int position = 0; position < positions; ++position) {
        for (int i = 0; i < width; ++i)
          row[i] = static_cast<float>(static_cast<int16_t>(mix_bits(counter++))) * 0x1p-15F;
        runtime.kernels.store_in_cache(plane, slot, position, row);
      }
    }
  });
  runtime.pool.run(runtime.architecture.layers - 1, [&](int index, int) {
    copy_plane(cache.keys[0], cache.keys[index + 1], cache.shape);
    copy_plane(cache.values[0], cache.values[index + 1], cache.shape);
  });
}

}  // namespace stridewise::cpu
