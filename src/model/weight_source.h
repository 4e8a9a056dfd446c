// Where a back end reads its weights from: a file of any format, or a random generator.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/element_types.h"
#include "model/tensors.h"

namespace stridewise {

/// Tensors come in one convention whatever the file's: the shapes of `shape_of`, RoPE pairing element i with
/// the one half the turned width further on, and norm weights that multiply as they are (Gemma's 1 is already
/// added). Rows are read piecemeal and from any thread, so that loading never holds a float copy of the
/// model.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  virtual ElementType type(const TensorId& id) const = 0;

  /// Writes [count, columns] floats.
  virtual void read_rows(const TensorId& id, int64_t first, int64_t count, float* out) const = 0;

  /// Writes [count, columns / 32] blocks. For the types that have blocks.
  virtual void read_blocks(const TensorId& id, int64_t first, int64_t count, WeightBlock* out) const = 0;

  /// Random weights need no care in rounding, which makes a large model quick to load.
  virtual bool is_random() const { return false; }
};

}  // namespace stridewise
