// Deciding how each tensor is held, from its stored type and the settings.
#pragma once

#include <string>

#include "backends/backend.h"
#include "backends/cpu/kernels/kernels.h"
#include "engine/settings.h"

namespace stridewise::cpu {

/// The kernels that a value of `isa` asks for; an error if this processor lacks them.
const Kernels& kernels_for(const std::string& isa);

struct MatrixPlan {
  MatrixFormat format;
  bool keeps_codes = false;  ///< the file's blocks are copied, not quantized again
  float clip = 1;
};

/// The format that holds a file's blocks as they are.
MatrixFormat own_format(const BlockForm& form);

using MatrixPlans = std::vector<std::pair<TensorId, MatrixPlan>>;

/// Of every matrix.
MatrixPlans plan_matrices(const Architecture& architecture, const StoredTypes& stored_type,
                          const WeightSettings& settings, bool narrow_sums);

}  // namespace stridewise::cpu
