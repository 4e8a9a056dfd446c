// The bytes that layers keep of a sequence, without any padding.
#pragma once

#include <algorithm>

#include "engine/settings.h"

namespace stridewise {

/// One token's keys and values in one layer, with their scales.
inline int64_t entry_bytes(const LayerSpec& layer, const EngineSettings& settings) {
  const int scales = settings.scale_axis == CacheScaleAxis::dkv ? layer.attention.kv_heads : 1;
  int64_t bytes = 0;
  for (int plane = 0; plane < layer.cache_planes(); ++plane) {
    const CacheType type = plane == 0 ? settings.key_type : settings.value_type;
    bytes += int64_t{layer.attention.kv_width()} * bits_of(type) / 8 + (is_quantized(type) ? 2 * scales : 0);
  }
  return bytes;
}

inline int64_t state_bytes(const Architecture& architecture, const LayerSpec& layer) {
  return architecture.state_size(layer) * int64_t{sizeof(float)};
}

/// How many of a sequence's tokens the last of them attends to in a layer.
inline int64_t tokens_seen(const LayerSpec& layer, int64_t length) {
  return layer.attention.window > 0 ? std::min<int64_t>(length, layer.attention.window) : length;
}

/// A line for each setting of the caches that this model has no use for.
inline std::vector<std::string> cache_notes(const Architecture& architecture,
                                            const EngineSettings& settings) {
  const bool differ = settings.key_type != settings.value_type || settings.prefill_orders().are_apart() ||
                      settings.ar_orders().are_apart();
  if (!differ || std::ranges::count(architecture.layers, Mixer::latent_attention, &LayerSpec::mixer) == 0)
    return {};
  return {"this model caches latents, which serve as keys and values alike, in the keys' type and order"};
}

}  // namespace stridewise
