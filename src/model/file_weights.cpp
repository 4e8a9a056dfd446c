#include "model/file_weights.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "model/stored_matrix.h"

namespace stridewise {
namespace {

struct BoundTensor {
  std::shared_ptr<const StoredMatrix> matrix;
  TensorPlace place;
  TensorShape shape;
  bool is_flat = false;  ///< its outputs are its values

  /// A transposed matrix's blocks run the wrong way.
  ElementType type() const {
    return place.transposed && has_blocks(matrix->type) ? ElementType::recoded : matrix->type;
  }
};

/// Calls `read(stored_row, rows, rows_before)` on runs of neighbours that are small enough to stay in cache.
template <typename Read>
void for_each_piece(const BoundTensor& tensor, int64_t first, int64_t count, Read read) {
  constexpr int64_t kPieceValues = 1 << 17;
  const int64_t most = std::max<int64_t>(kPieceValues / tensor.shape.columns, 1);
  for (int64_t done = 0, rows = 0; done < count; done += rows) {
    const int64_t start = tensor.place.stored_output(first + done);
    for (rows = 1; rows < std::min(most, count - done) &&
                   tensor.place.stored_output(first + done + rows) == start + rows;)
      ++rows;
    read(start, rows, done);
  }
}

void read_flat(const BoundTensor& tensor, float* out) {
  const TensorPlace& place = tensor.place;
  const int64_t columns = tensor.matrix->columns;
  const int64_t row = place.first_output / columns;
  std::vector<float> stored(columns);
  tensor.matrix->read_floats(row, 1, stored.data());
  for (int64_t i = 0; i < tensor.shape.columns; ++i) {
    const float value = stored[place.stored_output(i) - row * columns];
    out[i] = place.change == ValueChange::add_one      ? value + 1
             : place.change == ValueChange::negate_exp ? -std::exp(value)
                                                       : value;
  }
}

/// Neighbouring columns of a transposed matrix, as [inputs, width]. Each input takes a read of its own, so
/// a thread keeps its panel between calls, which often ask for only a few rows.
struct TransposedPanel {
  static constexpr int64_t kWidth = 256;
  static constexpr int64_t kStride = kWidth + 16;  // a column would otherwise fall into few cache sets

  const BoundTensor* tensor = nullptr;
  int64_t first = 0;
  std::vector<float> values;

  void load(const BoundTensor& wanted, int64_t wanted_first) {
    if (tensor == &wanted && first == wanted_first) return;
    tensor = nullptr;
    const int64_t width = std::min(kWidth, wanted.matrix->columns - wanted_first);
    values.resize(wanted.shape.columns * kStride);
    for (int64_t input = 0; input < wanted.shape.columns; ++input)
      wanted.matrix->read_part(wanted.place.first_input + input, wanted_first, width,
                               &values[input * kStride]);
    tensor = &wanted;
    first = wanted_first;
  }
};

class FileWeights final : public WeightSource {
 public:
  explicit FileWeights(std::map<TensorId, BoundTensor> tensors) : tensors_(std::move(tensors)) {}

  ElementType type(const TensorId& id) const override { return find(id, 0, 0).type(); }

  void read_rows(const TensorId& id, int64_t first, int64_t count, float* out) const override {
    const BoundTensor& tensor = find(id, first, count);
    if (tensor.is_flat) return read_flat(tensor, out);
    if (tensor.place.transposed) return read_transposed(tensor, first, count, out);
    for_each_piece(tensor, first, count, [&](int64_t row, int64_t rows, int64_t before) {
      tensor.matrix->read_floats(row, rows, out + before * tensor.shape.columns);
    });
  }

  void read_blocks(const TensorId& id, int64_t first, int64_t count, WeightBlock* out) const override {
    const BoundTensor& tensor = find(id, first, count);
    for_each_piece(tensor, first, count, [&](int64_t row, int64_t rows, int64_t before) {
      tensor.matrix->read_blocks(row, rows, out + before * tensor.shape.columns / WeightBlock::kSize);
    });
  }

 private:
  const BoundTensor& find(const TensorId& id, int64_t first, int64_t count) const {
    const auto found = tensors_.find(id);
    if (found == tensors_.end()) throw RunError("the model has no {}", tensor_text(id));
    const BoundTensor& tensor = found->second;
    if (first < 0 || count < 0 || first + count > tensor.shape.rows) {
      throw RunError("{} has no rows {} to {}", tensor_text(id), first, first + count - 1);
    }
    return tensor;
  }

  TransposedPanel& own_panel() const {
    const std::scoped_lock lock(mutex_);
    return panels_[std::this_thread::get_id()];
  }

  void read_transposed(const BoundTensor& tensor, int64_t first, int64_t count, float* out) const {
    TransposedPanel& panel = own_panel();
    for (int64_t output = first; output < first + count; ++output) {
      const int64_t column = tensor.place.stored_output(output);
      panel.load(tensor, column - column % TransposedPanel::kWidth);
      const float* values = &panel.values[column - panel.first];
      for (int64_t input = 0; input < tensor.shape.columns; ++input)
        *out++ = values[input * TransposedPanel::kStride];
    }
  }

  std::map<TensorId, BoundTensor> tensors_;
  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, TransposedPanel> panels_;
};

BoundTensor bind_tensor(MatrixFinder& finder, const Architecture& model, const TensorId& id,
                        TensorPlace place) {
  const std::shared_ptr<const StoredMatrix> matrix = finder.matrix(place.name, place.shape);
  if (is_vector(id) && !is_float(matrix->type) && finder.stored.contains(place.name))
    reject_type(finder.tensor(place.name), place.name);
  const bool is_flat = is_vector(id) && !place.transposed;
  return {matrix, std::move(place), shape_of(model, id), is_flat};
}

/// A tied matrix may be stored twice. Copies that differ mean that the config is wrong; some rows tell.
void check_tied_copy(const BoundTensor& embedding, const BoundTensor& copy, std::string_view source) {
  const auto row_of = [](const BoundTensor& tensor, int64_t row) {
    std::vector<float> values(tensor.shape.columns);
    tensor.matrix->read_floats(row, 1, values.data());
    return values;
  };
  for (int64_t row = embedding.shape.rows - 1; row >= 0; row -= embedding.shape.rows / 128 + 1) {
    if (row_of(embedding, row) == row_of(copy, row)) continue;
    throw InputError(
        "{}: {} differs from {}, although config.json ties them; set tie_word_embeddings to false there",
        source, copy.place.name, embedding.place.name);
  }
}

// Some GPTQ writers give every matrix a bias of zeros.
bool is_empty_bias(const std::string& name, const StoredTensor& tensor, const StoredTensors& stored) {
  return name.ends_with(".bias") && tensor.type && tensor.shape.size() == 1 &&
         stored.contains(name.substr(0, name.size() - 4) + "qweight") &&
         std::ranges::all_of(read_scales(tensor, 0, tensor.shape.front()),
                             [](float value) { return value == 0; });
}

void reject_unexpected(WeightFormat format, const Architecture& model, const MatrixFinder& finder) {
  const StoredTensors& stored = finder.stored;
  const auto unexpected = [&](const auto& entry) {
    return !finder.used.contains(entry.first) && !is_spare_tensor(format, model, entry.first, stored) &&
           !is_empty_bias(entry.first, entry.second, stored);
  };
  const auto first = std::ranges::find_if(stored, unexpected);
  if (first == stored.end()) return;
  const auto others = std::ranges::count_if(stored, unexpected) - 1;
  throw InputError(
      "{}: unexpected tensor {}{}, which the model's config has no use for; use the config and the "
      "weights of one supported model",
      first->second.file->path().string(), first->first,
      others > 0 ? fmt::format(" (and {} more)", others) : "");
}

}  // namespace

std::unique_ptr<WeightSource> file_weights(WeightFormat format, const Architecture& architecture,
                                           const StoredTensors& stored, std::string_view source,
                                           const HfQuantization& quantization) {
  MatrixFinder finder = {stored, quantization, source};
  std::map<TensorId, BoundTensor> tensors;
  const TensorPlace output = place_of(format, architecture, {Role::output}, stored);
  const bool output_is_copy = architecture.tied_output && stored.contains(output.name);
  bool can_be_read = true;
  for (const TensorId& id : tensors_of(architecture)) {
    TensorPlace place = place_of(format, architecture, id, stored);
    if (id.role == Role::embedding && output_is_copy && !stored.contains(place.name)) place = output;
    can_be_read &=
        is_readable((tensors[id] = bind_tensor(finder, architecture, id, std::move(place))).type());
  }
  if (output_is_copy)
    check_tied_copy(tensors.at({Role::embedding}), bind_tensor(finder, architecture, {Role::output}, output),
                    source);
  if (can_be_read)
    reject_unexpected(format, architecture, finder);  // another type may bring tensors of its own
  return std::make_unique<FileWeights>(std::move(tensors));
}

void require_readable(ElementType type, std::string_view source) {
  if (is_readable(type)) return;
  std::string name(type_name(type));
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  throw InputError(
      "{} has weights of type {}, which is not supported, though `estimate` sizes it; get the model as GGUF "
      "in "
      "Q8_0, Q6_K, Q5_K, Q4_K, Q3_K, Q2_K, Q5_0, Q5_1, Q4_0, Q4_1, IQ4_XS, IQ4_NL, IQ3_S, MXFP4 or floats",
      source, name);
}

}  // namespace stridewise
