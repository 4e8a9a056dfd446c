// How each element type lies in a file, and how it is decoded.
#pragma once

#include <cstdint>
#include <span>

#include "model/weight_source.h"

namespace stridewise {

/// A type stores `values` neighbours of a row in `bytes` bytes.
struct Packing {
  int values = 1;
  int bytes = 0;

  int64_t bytes_for(int64_t count) const { return count / values * bytes; }
};

Packing packing_of(ElementType type);

/// The bytes of a tensor; a shape too large for any file gives a size too large for any file.
int64_t stored_bytes(ElementType type, std::span<const int64_t> shape);

/// Decodes `count` values, a multiple of the type's packing.
void decode_floats(ElementType type, const uint8_t* bytes, int64_t count, float* out);

/// The same as blocks, for the quantized types but q6_k.
void decode_blocks(ElementType type, const uint8_t* bytes, int64_t count, WeightBlock* out);

}  // namespace stridewise
