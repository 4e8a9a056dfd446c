#include "backends/cpu/cache_fill.h"

#include "backends/made_up.h"

namespace stridewise::cpu {

// The first layer is written token by token, and so is the second if it has a basis of its own. The others
// are copies.
void fill_cache(const Runtime& runtime, const CacheBasis& basis, const KvCache& cache, int positions,
                uint32_t seed) {
  if (positions == 0) return;
  constexpr int kRun = 64;  // positions in a task
  const Architecture& model = runtime.architecture;
  const int written = basis.turns_keys ? std::min(kMadeUpLayers, model.layers) : 1;
  runtime.pool.run(written * ceil_div(positions, kRun), [&](int task, int) {
    Runtime in_layer = runtime;
    in_layer.layer = task % written;
    std::vector<float> keys(model.kv_width());
    std::vector<float> values(model.kv_width());
    const int first = task / written * kRun;
    for (int slot = 0; slot < cache.shape.slots; ++slot) {
      for (int position = first; position < std::min(first + kRun, positions); ++position) {
        for (int head = 0, i = 0; head < model.kv_heads; ++head) {
          for (int dim = 0; dim < model.head_dim; ++dim, ++i) {
            keys[i] = made_up_value(seed, slot, position, head, dim);
            values[i] = made_up_value(seed + kValuesSeed, slot, position, head, dim);
          }
        }
        const TokenHeads heads = {.keys = keys.data(), .values = values.data()};
        keys_and_values_to_basis(in_layer, basis, heads);
        cache.store(in_layer, slot, position, heads);
      }
    }
  });
  runtime.pool.run(model.layers - written, [&](int index, int) {
    copy_plane(cache.keys[0], cache.keys[index + written], cache.shape);
    copy_plane(cache.values[0], cache.values[index + written], cache.shape);
  });
}

}  // namespace stridewise::cpu
