#include "inference/paged_model.h"

#include <algorithm>

#include "base/numbers.h"
#include "config/keys.h"
#include "engine/cache_sizes.h"

namespace stridewise {

bool is_open(const Config& config, std::string_view key) {
  return config.origin(key) == Origin::builtin || config.origin(key) == Origin::derived;
}

// A config that says anything of precision or layout, as `tune`'s does, has its precision taken as it is.
Overrides fast_cpu_settings(const Config& config) {
  const auto open = [&](const char* key) { return is_open(config, key); };
  const bool orders_are_open = std::ranges::all_of(
      std::array{kArOrderKeys.cache, kArOrderKeys.keys, kArOrderKeys.values, kPrefillOrderKeys.cache}, open);
  Overrides chosen;
  if (orders_are_open && open("dtype") && open("weight_dtype") && open("quantization")) {
    if (is_float(find_model(config).stored_type)) chosen.emplace_back("quantization", "int8");
    chosen.emplace_back("dtype", "float16");
  }
  if (orders_are_open) chosen.emplace_back(kArOrderKeys.cache, "0,2,1,3");
  return chosen;
}

PoolShape pool_of(const Architecture& architecture, const EngineSettings& settings, int pages) {
  PoolShape pool = pool_for(architecture, {pages, kPageTokens});
  if (pool.reach == 0) return pool;
  const int64_t sequences = std::min(settings.slots, pages / kUsualPages);
  const int64_t for_one = pool.near_pages_for(kLongestChunk + settings.slots);
  pool.near_pages =
      static_cast<int>(std::min<int64_t>(pages, 2 * for_one + sequences * pool.near_pages_for(1)));
  return pool;
}

int64_t pool_bytes(const Architecture& architecture, const EngineSettings& settings, int pages) {
  int64_t page_bytes = 0;
  int64_t near_page_bytes = 0;
  for (const LayerSpec& layer : architecture.layers)
    (layer.reach() > 0 ? near_page_bytes : page_bytes) +=
        kPageTokens * entry_bytes(layer, settings) + state_bytes(architecture, layer);
  return saturating_product({pages, page_bytes}) +
         saturating_product({pool_of(architecture, settings, pages).near_pages, near_page_bytes});
}

}  // namespace stridewise
