// One tensor of a file as a matrix, whose columns are its last axis. A quantized one may be several of the
// file's tensors: codes, scales and zeros.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "model/hf_quantization.h"
#include "model/stored_tensors.h"

namespace stridewise {

/// Any thread may read it.
class StoredMatrix {
 public:
  StoredMatrix(ElementType element_type, int64_t column_count) : type(element_type), columns(column_count) {}
  virtual ~StoredMatrix() = default;

  /// Whole rows. Unless it is overridden, this one goes through the next.
  virtual void read_floats(int64_t first, int64_t count, float* out) const;
  virtual void read_blocks(int64_t first, int64_t count, WeightBlock* out) const;

  /// Neighbours in one row.
  virtual void read_part(int64_t row, int64_t first_column, int64_t count, float* out) const;

  ElementType type;
  int64_t columns;
};

/// Finds the matrices of one model, and keeps account of the tensors that they are made of.
struct MatrixFinder {
  const StoredTensors& stored;
  const HfQuantization& quantization;
  std::string_view source;  ///< names the model in errors
  std::set<std::string> used;
  std::shared_ptr<struct LoadedWords> loaded_words;

  /// Throws InputError if it is missing, or has another shape than this, axes of 1 aside.
  const StoredTensor& tensor(const std::string& name, const std::vector<int64_t>& shape);
  const StoredTensor& tensor(const std::string& name);

  /// `name` and `shape` are those that it would have unquantized.
  std::shared_ptr<const StoredMatrix> matrix(const std::string& name, const std::vector<int64_t>& shape);
};

/// Whether the files hold it, quantized or not.
bool holds_matrix(const StoredTensors& stored, const std::string& name);

[[noreturn]] void reject_type(const StoredTensor& tensor, std::string_view name);

/// The values from `first` on of a tensor of scales.
std::vector<float> read_scales(const StoredTensor& tensor, int64_t first, int64_t count);

}  // namespace stridewise
