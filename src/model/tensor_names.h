// Where each format keeps the tensor that has a given role.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/stored_tensors.h"
#include "model/tensors.h"

namespace stridewise {

enum class WeightFormat { safetensors, gguf };

struct TensorPlace {
  std::string name;
  std::vector<int64_t> shape;  ///< of the whole stored tensor
  int64_t first_output = 0;    ///< where ours begins, in one that also holds other roles or experts
  bool transposed = false;     ///< stored as [inputs, outputs]
  int interleaved_head = 0;    ///< the head size, if outputs i and i + size / 2 are stored as neighbours
  bool less_one = false;       ///< a norm weight stored as its difference from 1
};

/// Where files differ in spelling, `stored` decides. The tensor need not be in it.
TensorPlace place_of(WeightFormat format, const Architecture& architecture, const TensorId& id,
                     const StoredTensors& stored);

/// Whether a tensor of this name only repeats what the Architecture says: RoPE frequencies or a causal mask.
bool is_derived_tensor(std::string_view name);

}  // namespace stridewise
