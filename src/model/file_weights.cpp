#include "model/file_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "base/error.h"
#include "model/element_types.h"

namespace stridewise {
namespace {

/// A tensor and its place. A norm or bias counts here as outputs of one input each.
struct BoundTensor {
  std::shared_ptr<const ByteSource> file;
  uint64_t offset = 0;
  ElementType type{};
  TensorPlace place;
  int64_t outputs = 0;
  int64_t inputs = 0;

  bool is_vector() const { return place.shape.size() == 1; }

  /// Reads `count` stored values, undecoded, from value `first` on.
  void read_stored(int64_t first, int64_t count, void* out) const {
    const Packing packing = packing_of(type);
    file->read(offset + packing.bytes_for(first), packing.bytes_for(count), out);
  }
};

/// Calls `decode(bytes, values, values_before)` on pieces of the outputs that are small enough to stay in
/// cache.
template <typename Decode>
void for_each_piece(const BoundTensor& tensor, int64_t first, int64_t count, Decode decode) {
  constexpr int64_t kPieceValues = 1 << 15;
  const int head = tensor.place.interleaved_head;
  const int64_t step = head > 0 ? 1 : std::min(std::max<int64_t>(kPieceValues / tensor.inputs, 1), count);
  std::vector<uint8_t> bytes(packing_of(tensor.type).bytes_for(step * tensor.inputs));
  for (int64_t done = 0; done < count; done += step) {
    int64_t output = first + done;
    if (head > 0) {
      const int64_t in_head = output % head;
      output += in_head % (head / 2) * 2 + in_head / (head / 2) - in_head;
    }
    const int64_t values = std::min(step, count - done) * tensor.inputs;
    tensor.read_stored((tensor.place.first_output + output) * tensor.inputs, values, bytes.data());
    decode(bytes.data(), values, done * tensor.inputs);
  }
}

/// Neighbouring outputs of a transposed matrix, as [inputs, width]. Each input takes a read of its own, so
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
    const int64_t width = std::min(kWidth, wanted.outputs - wanted_first);
    std::vector<uint8_t> bytes(packing_of(wanted.type).bytes_for(width));
    values.resize(wanted.inputs * kStride);
    for (int64_t input = 0; input < wanted.inputs; ++input) {
      wanted.read_stored(input * wanted.place.shape.back() + wanted.place.first_output + wanted_first, width,
                         bytes.data());
      decode_floats(wanted.type, bytes.data(), width, &values[input * kStride]);
    }
    tensor = &wanted;
    first = wanted_first;
  }
};

class FileWeights final : public WeightSource {
 public:
  explicit FileWeights(std::map<TensorId, BoundTensor> tensors) : tensors_(std::move(tensors)) {}

  ElementType type(const TensorId& id) const override { return find(id, 0, 0).type; }

  void read_rows(const TensorId& id, int64_t first, int64_t count, float* out) const override {
    const BoundTensor& tensor = find(id, first, count);
    if (tensor.is_vector()) count *= tensor.outputs;
    if (tensor.place.transposed) {
      read_transposed(tensor, first, count, out);
      return;
    }
    for_each_piece(tensor, first, count, [&](const uint8_t* bytes, int64_t values, int64_t before) {
      decode_floats(tensor.type, bytes, values, out + before);
    });
    if (tensor.place.less_one) std::for_each(out, out + count, [](float& weight) { weight += 1; });
  }

  void read_blocks(const TensorId& id, int64_t first, int64_t count, WeightBlock* out) const override {
    const BoundTensor& tensor = find(id, first, count);
    for_each_piece(tensor, first, count, [&](const uint8_t* bytes, int64_t values, int64_t before) {
      decode_blocks(tensor.type, bytes, values, out + before / WeightBlock::kSize);
    });
  }

 private:
  const BoundTensor& find(const TensorId& id, int64_t first, int64_t count) const {
    const auto found = tensors_.find(id);
    if (found == tensors_.end()) throw RunError("the model has no {}", tensor_text(id));
    const BoundTensor& tensor = found->second;
    if (first < 0 || count < 0 || first + count > (tensor.is_vector() ? 1 : tensor.outputs)) {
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
      const int64_t column = output % TransposedPanel::kWidth;
      panel.load(tensor, output - column);
      const float* values = &panel.values[column];
      for (int64_t input = 0; input < tensor.inputs; ++input)
        *out++ = values[input * TransposedPanel::kStride];
    }
  }

  std::map<TensorId, BoundTensor> tensors_;
  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, TransposedPanel> panels_;
};

BoundTensor bind_tensor(TensorPlace place, TensorShape shape, const StoredTensor& stored) {
  const std::string file = stored.file->path().string();
  const bool is_vector = place.shape.size() == 1;
  if (!stored.type || (is_vector && !is_float(*stored.type))) {
    throw InputError(
        "{}: tensor {} has type {}, which is not supported; get the model as F32, F16 or BF16, or as "
        "GGUF with matrices in Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K or Q6_K",
        file, place.name, stored.type_label);
  }
  if (stored.shape != place.shape) {
    throw InputError(
        "{}: tensor {} has shape [{}] where the model's config calls for [{}]; use the config and the "
        "weights of one model",
        file, place.name, fmt::join(stored.shape, ", "), fmt::join(place.shape, ", "));
  }
  if (is_vector) shape = {shape.columns, 1};
  return {stored.file, stored.offset, *stored.type, std::move(place), shape.rows, shape.columns};
}

/// A tied matrix may be stored twice. Copies that differ mean that the config is wrong; some rows tell.
void check_tied_copy(const BoundTensor& embedding, const BoundTensor& copy) {
  const auto row_of = [](const BoundTensor& tensor, int64_t row) {
    std::vector<float> values(tensor.inputs);
    for_each_piece(tensor, row, 1, [&](const uint8_t* bytes, int64_t count, int64_t /*before*/) {
      decode_floats(tensor.type, bytes, count, values.data());
    });
    return values;
  };
  for (int64_t row = embedding.outputs - 1; row >= 0; row -= embedding.outputs / 128 + 1) {
    if (row_of(embedding, row) == row_of(copy, row)) continue;
    throw InputError(
        "{}: {} differs from {}, although config.json ties them; set tie_word_embeddings to false there",
        copy.file->path().string(), copy.place.name, embedding.place.name);
  }
}

void reject_unexpected(const StoredTensors& stored, const std::set<std::string>& used) {
  const auto unexpected = [&](const auto& entry) {
    return !used.contains(entry.first) && !is_derived_tensor(entry.first);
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
                                           const StoredTensors& stored, std::string_view source) {
  std::map<TensorId, BoundTensor> tensors;
  std::set<std::string> used;
  const TensorPlace output = place_of(format, architecture, {Role::output}, stored);
  const bool output_is_copy = architecture.tied_output && stored.contains(output.name);
  for (const TensorId& id : tensors_of(architecture)) {
    TensorPlace place = place_of(format, architecture, id, stored);
    if (id.role == Role::embedding && output_is_copy && !stored.contains(place.name)) place = output;
    const auto found = stored.find(place.name);
    if (found == stored.end()) {
      throw InputError(
          "{}: tensor {} is missing, and the file's names start as in {}; use the config and all the weights "
          "of one model",
          source, place.name, stored.empty() ? "no tensor at all" : stored.begin()->first);
    }
    used.insert(place.name);
    tensors.emplace(id, bind_tensor(std::move(place), shape_of(architecture, id), found->second));
  }
  if (output_is_copy) {
    check_tied_copy(tensors.at({Role::embedding}),
                    bind_tensor(output, shape_of(architecture, {Role::output}), stored.at(output.name)));
    used.insert(output.name);
  }
  reject_unexpected(stored, used);
  return std::make_unique<FileWeights>(std::move(tensors));
}

}  // namespace stridewise
