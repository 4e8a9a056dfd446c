// How decode attention goes through a cache of a given axis order.
#pragma once

#include <string>

#include "backends/cpu/kernels/kernels.h"
#include "engine/settings.h"

namespace stridewise::cpu {

inline constexpr int kShortestSpan = 128;  ///< unless its whole cache is shorter

struct CacheShape {
  int slots = 1;
  int positions = 0;
  CacheOrders orders{};
};

/// The (slot, KV head) pairs are numbered in memory order. Those that lie inside both the sequence and the
/// dimension axis are neighbours in memory, and a task takes a bundle of them in one vector.
struct CacheWalk {
  PlaneWalk keys;
  PlaneWalk values;
  bool heads_inside = true;  ///< the head axis lies inside the batch axis
  int period = 1;            ///< pairs that are neighbours, among keys and values alike
  int periods = 1;           ///< how many such runs there are
  int lanes = 1;             ///< pairs in a bundle; a period's last may have fewer
  int bundles = 1;           ///< in a period
  int span = 1;              ///< positions in a task. It never depends on the threads, so neither do results.
  int spans = 1;
};

CacheWalk plan_walk(int kv_heads, const CacheShape& shape, AttentionChoice attention, int vector_lanes);

/// Whether slots share vectors, so that the order of a sum depends on how many a cache has.
bool has_lanes_of_slots(const CacheOrders& orders);

/// What the vector lanes run along, for results: "dim", "seq", "seq*head", "dim*head*batch", "seq for keys
/// and dim for values".
std::string walk_text(const CacheWalk& walk, const CacheShape& shape, int kv_heads);

}  // namespace stridewise::cpu
