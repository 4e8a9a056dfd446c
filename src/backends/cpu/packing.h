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

struct TensorToPack {
  const WeightSource& source;
  TensorId id;
  TensorShape shape;
  const MatrixPlan& plan;
  const PackedMatrix& matrix;
};

/// Reads one panel of a tensor and packs it as planned.
void pack_panel(const Kernels& kernels, const TensorToPack& tensor, int panel, PackingScratch& scratch);

/// Writes a row of the matrix, with its padding.
void unpack_row(const Kernels& kernels, const PackedMatrix& matrix, int row, float* out);

}  // namespace stridewise::cpu
