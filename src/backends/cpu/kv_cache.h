// Keys and values of all layers, each stored in its axis order.
#pragma once

#include <vector>

#include "backends/cpu/arena.h"
#include "backends/cpu/attention.h"
#include "backends/cpu/kernels/formats.h"
#include "model/architecture.h"

namespace stridewise::cpu {

struct CacheShape {
  int slots = 1;
  int positions = 0;
  CacheOrders orders{};
};

struct KvCache {
  CacheShape shape;
  std::vector<CachePlane> keys;  ///< by layer
  std::vector<CachePlane> values;

  /// One position's keys and values, in `runtime.layer`.
  void store(const Runtime& runtime, int slot, int position, const TokenHeads& heads) const {
    runtime.kernels.store_in_cache(keys[runtime.layer], slot, position, heads.keys);
    runtime.kernels.store_in_cache(values[runtime.layer], slot, position, heads.values);
  }
  void load(const Runtime& runtime, int slot, int position, const TokenHeads& heads) const {
    runtime.kernels.load_from_cache(keys[runtime.layer], slot, position, heads.keys);
    runtime.kernels.load_from_cache(values[runtime.layer], slot, position, heads.values);
  }
};

KvCache take_cache(Arena& arena, const Architecture& architecture, const EngineSettings& settings,
                   const CacheShape& shape);

/// The bytes of its elements and scales, without padding.
int64_t cache_bytes(const Architecture& architecture, const EngineSettings& settings,
                    const CacheShape& shape);

/// Copies the first `positions` of one slot into another plane of the same type, in any order.
void copy_slot(const CachePlane& from, int from_slot, const CachePlane& to, int to_slot, int positions);

/// Copies a whole plane onto one of the same shape, type and order.
void copy_plane(const CachePlane& from, const CachePlane& to, const CacheShape& shape);

}  // namespace stridewise::cpu
