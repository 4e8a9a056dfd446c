// What all layers keep of some sequences: keys and values, each stored in its axis order, or a state.
#pragma once

#include <vector>

#include "backends/cpu/arena.h"
#include "backends/cpu/attention.h"
#include "backends/cpu/cache_walk.h"

namespace stridewise::cpu {

/// A layer that reads another's cache has a copy of that one's. In latent attention the two planes are one.
struct LayerCache {
  CacheShape shape;  ///< positions past its last wrap around
  int ring = 0;      ///< spans are cut as if they wrapped around here
  CacheWalk walk;
  CachePlane keys;
  CachePlane values;
  FloatRows states;  ///< by slot
};

struct KvCache {
  std::vector<LayerCache> layers;

  /// One position's keys and values, in `runtime.layer`.
  void store(const Runtime& runtime, int slot, int position, const TokenHeads& heads) const;
  void load(const Runtime& runtime, int slot, int position, const TokenHeads& heads) const;
};

/// Which layers a cache serves.
enum class CacheUse {
  slots,               ///< all; a windowed layer has room for only its window
  slots_but_states,    ///< likewise, but for the recurrent ones
  slots_with_drafts,   ///< like the last, but nothing wraps around, since a draft must overwrite nothing
  pages,               ///< those that read all earlier tokens
  pages_within_reach,  ///< the others
};

KvCache take_cache(Arena& arena, const Architecture& architecture, const EngineSettings& settings,
                   const CacheShape& shape, CacheUse use, int vector_lanes);

/// The floats of one state, with its padding.
int64_t state_floats(const Architecture& architecture, const LayerSpec& layer);

/// Copies a slot's state and its first `positions`, or as many as it holds, into a cache of the same types.
void copy_slot(const Architecture& architecture, int layer, const KvCache& from, int from_slot,
               const KvCache& to, int to_slot, int positions);

/// Copies all keys and values onto those of a layer of the same shape, types and orders.
void copy_planes(const LayerCache& from, const LayerCache& to);

/// What the vector lanes run along in the first layer with attention, for results.
std::string walk_text(const Architecture& architecture, const CacheShape& shape, int vector_lanes);

}  // namespace stridewise::cpu
