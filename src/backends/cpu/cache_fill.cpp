#include "backends/cpu/cache_fill.h"

#include <algorithm>
#include <vector>

#include "backends/made_up.h"

namespace stridewise::cpu {
namespace {

void write_made_up(const Runtime& runtime, const CacheBasis& basis, const KvCache& cache, int positions,
                   uint32_t seed) {
  constexpr int kRun = 64;  // positions in a task
  const AttentionSpec& spec = runtime.attention();
  const CacheShape& shape = cache.layers[runtime.layer].shape;
  const int oldest = std::max(positions - shape.positions, 0);
  runtime.pool.run(ceil_div(positions - oldest, kRun), [&](int task, int thread) {
    float* keys = runtime.scratch.row(thread);
    const TokenHeads heads = {.keys = keys,
                              .values = runtime.spec().cache_planes() == 1 ? keys : keys + spec.kv_width()};
    const int first = oldest + task * kRun;
    for (int slot = 0; slot < shape.slots; ++slot) {
      for (int position = first; position < std::min(first + kRun, positions); ++position) {
        for (int i = 0; i < spec.kv_width(); ++i) {
          heads.values[i] =
              made_up_value(seed + kValuesSeed, slot, position, i / spec.head_dim, i % spec.head_dim);
          heads.keys[i] = made_up_value(seed, slot, position, i / spec.head_dim, i % spec.head_dim);
        }
        keys_and_values_to_basis(runtime, basis, heads);
        cache.store(runtime, slot, position, heads);
      }
    }
  });
}

}  // namespace

// The first layer of each shape is written token by token, and so is the second layer if it has a basis of
// its own. The others are copies.
void fill_cache(const Runtime& runtime, const CacheBasis& basis, const KvCache& cache, int positions,
                uint32_t seed) {
  const Architecture& model = runtime.architecture;
  const auto shape_of_layer = [&](int layer) {
    const LayerCache& held = cache.layers[layer];
    return std::array{held.shape.positions, held.keys.heads, held.keys.head_dim};
  };
  std::vector<int> originals(model.depth());
  for (Runtime in_layer = runtime; ++in_layer.layer < model.depth();) {
    const int layer = in_layer.layer;
    const LayerCache& held = cache.layers[layer];
    std::fill_n(held.states.data, held.shape.slots * held.states.stride, 0.0F);
    int& original = originals[layer] =
        !in_layer.spec().owns_cache() || (basis.turns_keys && layer < kMadeUpLayers) ? layer : 0;
    while (shape_of_layer(original) != shape_of_layer(layer)) ++original;
    if (original == layer && in_layer.spec().owns_cache())
      write_made_up(in_layer, basis, cache, positions, seed);
  }
  runtime.pool.run(positions > 0 ? model.depth() : 0, [&](int layer, int) {
    if (originals[layer] != layer) copy_planes(cache.layers[originals[layer]], cache.layers[layer]);
  });
}

}  // namespace stridewise::cpu
