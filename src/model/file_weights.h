// Weights read from safetensors or GGUF files.
#pragma once

#include <memory>
#include <string_view>

#include "model/stored_tensors.h"
#include "model/tensor_names.h"
#include "model/weight_source.h"

namespace stridewise {

/// Checks that the files hold the architecture's tensors and no others. `source` names the model in errors.
std::unique_ptr<WeightSource> file_weights(WeightFormat format, const Architecture& architecture,
                                           const StoredTensors& stored, std::string_view source);

}  // namespace stridewise
