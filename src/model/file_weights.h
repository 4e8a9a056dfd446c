// Weights read from safetensors or GGUF files.
#pragma once

#include <memory>
#include <string_view>

#include "model/hf_quantization.h"
#include "model/stored_tensors.h"
#include "model/tensor_names.h"
#include "model/weight_source.h"

namespace stridewise {

/// Checks that the files hold the architecture's tensors and no others. `source` names the model in errors.
std::unique_ptr<WeightSource> file_weights(WeightFormat format, const Architecture& architecture,
                                           const StoredTensors& stored, std::string_view source,
                                           const HfQuantization& quantization = {});

/// Throws InputError if the type can only be sized.
void require_readable(ElementType type, std::string_view source);

}  // namespace stridewise
