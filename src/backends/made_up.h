// The keys and values that `InstrumentedEngine::fill` makes up. They are the same on every back end and in
// every layout, so a reference can know them without reading a cache.
#pragma once

#include <cstdint>

namespace stridewise {

/// Later layers may hold other values of the same size.
inline constexpr int kMadeUpLayers = 2;

/// The seed of each cache's keys. That of its values is larger by `kValuesSeed`.
inline constexpr int32_t kPrefillSeed = 1 << 20;
inline constexpr int32_t kArSeed = 17 << 20;
inline constexpr int32_t kValuesSeed = 1 << 20;

/// Uniform in [-1, 1). `position` counts from the start of that cache.
constexpr float made_up_value(uint32_t seed, uint32_t slot, uint32_t position, uint32_t head, uint32_t dim) {
  constexpr uint32_t kOdd = 0x9E3779B1U;
  uint32_t hash = ((((seed + slot) * kOdd + position) * kOdd + head) * kOdd + dim) * kOdd;
  hash = (hash ^ (hash >> 15)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13)) * 0xC2B2AE35U;
  return static_cast<float>(hash >> 16) * 0x1p-15F - 1;
}

}  // namespace stridewise
