// The Architecture that a GGUF file describes.
#pragma once

#include "model/architecture.h"
#include "model/gguf_file.h"
#include "model/stored_tensors.h"

namespace stridewise {

/// The metadata gives the sizes. Biases, a tied output and Llama 3's RoPE factors show only in the tensors.
Architecture gguf_architecture(const GgufFile& file, const StoredTensors& tensors);

}  // namespace stridewise
