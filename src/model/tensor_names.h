// Where each format keeps the tensor that has a given role.
#pragma once

#include <string>
#include <vector>

#include "model/stored_tensors.h"
#include "model/tensors.h"

namespace stridewise {

enum class WeightFormat { safetensors, gguf };

/// What turns a stored value into ours.
enum class ValueChange { none, add_one, negate_exp };

/// A stored tensor may also hold other roles, experts or heads. The outputs of a vector are its values.
struct TensorPlace {
  std::string name;
  std::vector<int64_t> shape;  ///< of the whole stored tensor
  int64_t first_output = 0;
  int64_t run = 0;  ///< above 0, our outputs lie in runs of this length, `stride` apart
  int64_t stride = 0;
  bool pairs_neighbours = false;  ///< in a run, outputs i and i + run / 2 are stored side by side
  bool transposed = false;        ///< stored as [inputs, outputs]
  int64_t first_input = 0;        ///< only if so
  ValueChange change = ValueChange::none;

  int64_t stored_output(int64_t output) const {
    if (run == 0) return first_output + output;
    const int64_t within = output % run;
    return first_output + output / run * stride +
           (pairs_neighbours ? within % (run / 2) * 2 + within / (run / 2) : within);
  }
};

/// Where files differ in spelling, `stored` decides. The tensor need not be in it.
TensorPlace place_of(WeightFormat format, const Architecture& architecture, const TensorId& id,
                     const StoredTensors& stored);

/// Whether the text model has no use for a tensor, and rightly so: it repeats what the Architecture says, or
/// serves images, sound, drafting or 8-bit activations.
bool is_spare_tensor(WeightFormat format, const Architecture& architecture, std::string_view name,
                     const StoredTensors& stored);

}  // namespace stridewise
