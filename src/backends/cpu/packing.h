// Moving rows into and out of a packed matrix.
#pragma once

#include <vector>

#include "backends/cpu/weight_plan.h"

namespace stridewise::cpu {

/// One thread's room for a panel's rows, in either form.
struct PackingScratch {
  std::vector<float> rows;
  std::vector<WeightBlock> blocks;
};

/// Reads one panel of a tensor and packs it as planned.
void pack_panel(const Kernels& kernels, const WeightSource& source, const TensorId& id, TensorShape shape,
                const MatrixPlan& plan, const PackedMatrix& matrix, int panel, PackingScratch& scratch);

/// out[0:columns] += factor * a row of the matrix.
void add_matrix_row(const PackedMatrix& matrix, int row, int columns, float factor, float* out);

}  // namespace stridewise::cpu
