// From a file's bytes to weights, for the float types and GGUF's.
#pragma once

#include "model/element_types.h"

namespace stridewise {

/// Decodes `count` values, a multiple of the type's packing.
void decode_floats(ElementType type, const uint8_t* bytes, int64_t count, float* out);

/// The same as blocks.
void decode_blocks(ElementType type, const uint8_t* bytes, int64_t count, WeightBlock* out);

/// MXFP4's scale for levels that are twice its values.
float mxfp4_scale(uint8_t exponent);

}  // namespace stridewise
