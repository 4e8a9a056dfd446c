// Moving a device's piece out of and into a whole row-major array on the host.
#pragma once

#include <cstddef>

#include "xla/shape.h"

namespace stridewise::xla {

/// On the host a 4-bit element takes a byte.
size_t host_bytes(const Shape& shape);

/// `origin` is where the piece starts in the whole.
void cut_shard(const Shape& whole, const Shape& shard, const Dims& origin, const std::byte* from_whole,
               std::byte* to_shard);
void place_shard(const Shape& whole, const Shape& shard, const Dims& origin, const std::byte* from_shard,
                 std::byte* to_whole);

}  // namespace stridewise::xla
