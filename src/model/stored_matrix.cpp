#include "model/stored_matrix.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "model/decoding.h"
#include "model/packed_words.h"

namespace stridewise {
namespace {

std::vector<uint8_t> read_tensor_bytes(const StoredTensor& tensor, int64_t first, int64_t count) {
  std::vector<uint8_t> bytes(count);
  tensor.file->read(tensor.offset + first, count, bytes.data());
  return bytes;
}

std::vector<int64_t> without_ones(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

class PlainMatrix final : public StoredMatrix {
 public:
  PlainMatrix(ElementType element_type, StoredTensor tensor, int64_t column_count)
      : StoredMatrix(element_type, column_count), tensor_(std::move(tensor)) {}

  void read_floats(int64_t first, int64_t count, float* out) const override {
    decode_floats(type, bytes_of(first * columns, count * columns).data(), count * columns, out);
  }

  void read_blocks(int64_t first, int64_t count, WeightBlock* out) const override {
    decode_blocks(type, bytes_of(first * columns, count * columns).data(), count * columns, out);
  }

  void read_part(int64_t row, int64_t first_column, int64_t count, float* out) const override {
    if (!is_float(type)) return StoredMatrix::read_part(row, first_column, count, out);
    decode_floats(type, bytes_of(row * columns + first_column, count).data(), count, out);
  }

 private:
  std::vector<uint8_t> bytes_of(int64_t first, int64_t count) const {
    return read_tensor_bytes(tensor_, packing_of(type).bytes_for(first), packing_of(type).bytes_for(count));
  }

  StoredTensor tensor_;
};

/// Each byte has two neighbours, the first in its low half.
class Mxfp4Matrix final : public StoredMatrix {
 public:
  Mxfp4Matrix(StoredTensor codes, StoredTensor scales, int64_t column_count)
      : StoredMatrix(ElementType::mxfp4, column_count),
        codes_(std::move(codes)),
        scales_(std::move(scales)) {}

  void read_blocks(int64_t first, int64_t count, WeightBlock* out) const override {
    const int64_t per_row = columns / WeightBlock::kSize;
    const std::vector<uint8_t> codes = read_tensor_bytes(codes_, first * columns / 2, count * columns / 2);
    const uint8_t* pair = codes.data();
    for (const uint8_t exponent : read_tensor_bytes(scales_, first * per_row, count * per_row)) {
      WeightBlock& block = *out++ = {mxfp4_scale(exponent)};
      for (int i = 0; i < WeightBlock::kSize; i += 2, ++pair) {
        block.codes[i] = static_cast<int8_t>((*pair & 15) - 8);
        block.codes[i + 1] = static_cast<int8_t>((*pair >> 4) - 8);
      }
    }
  }

 private:
  StoredTensor codes_;
  StoredTensor scales_;
};

/// E4M3 has no infinity, and its one NaN has all seven bits set.
const std::array<float, 256>& e4m3_values() {
  static const auto values = [] {
    std::array<float, 256> table{};
    for (int byte = 0; byte < 128; ++byte) {
      const int exponent = byte / 8;
      table[byte] = byte == 127 ? NAN
                                : std::ldexp(static_cast<float>(byte % 8 + (exponent > 0 ? 8 : 0)),
                                             std::max(exponent, 1) - 10);
      table[byte + 128] = -table[byte];
    }
    return table;
  }();
  return values;
}

/// Each tile of each of the stacked matrices has a scale. A tile may be a whole matrix, or a row.
class Fp8Matrix final : public StoredMatrix {
 public:
  Fp8Matrix(StoredTensor codes, StoredTensor scales, TensorShape shape, TensorShape tile)
      : StoredMatrix(ElementType::fp8, shape.columns),
        codes_(std::move(codes)),
        scales_(std::move(scales)),
        rows_(shape.rows),
        tile_(tile) {}

  void read_floats(int64_t first, int64_t count, float* out) const override {
    const std::array<float, 256>& values = e4m3_values();
    const std::vector<uint8_t> codes = read_tensor_bytes(codes_, first * columns, count * columns);
    const int64_t across = ceil_div(columns, tile_.columns);
    const auto band_of = [&](int64_t row) {
      return row / rows_ * ceil_div(rows_, tile_.rows) + row % rows_ / tile_.rows;
    };
    const std::vector<float> scales = read_scales(scales_, band_of(first) * across,
                                                  (band_of(first + count - 1) - band_of(first) + 1) * across);
    for (int64_t row = 0; row < count; ++row) {
      const float* scale = &scales[(band_of(first + row) - band_of(first)) * across];
      for (int64_t start = 0; start < columns; start += tile_.columns, ++scale) {
        const int64_t end = row * columns + std::min(start + tile_.columns, columns);
        for (int64_t i = row * columns + start; i < end; ++i) out[i] = values[codes[i]] * *scale;
      }
    }
  }

 private:
  StoredTensor codes_;
  StoredTensor scales_;
  int64_t rows_;
  TensorShape tile_;
};

std::shared_ptr<const StoredMatrix> fp8_matrix(MatrixFinder& finder, const std::string& name,
                                               const StoredTensor& codes, const std::vector<int64_t>& shape) {
  // Despite its name, the first multiplies too.
  const std::string scale_name =
      name + (finder.stored.contains(name + "_scale_inv") ? "_scale_inv" : "_scale");
  const StoredTensor& scales = finder.tensor(scale_name);
  if (!scales.type && scales.type_label != "F8_E8M0") reject_type(scales, scale_name);
  const TensorShape matrix = {shape.end()[-2], shape.back()};
  const int64_t stacked = shape.size() > 2 ? shape.front() : 1;
  const auto [block_rows, block_columns] = finder.quantization.block;
  for (const TensorShape tile :
       {TensorShape{block_rows, block_columns}, matrix, TensorShape{1, matrix.columns}}) {
    if (tile.rows > 0 &&
        without_ones(scales.shape) ==
            without_ones({stacked, ceil_div(matrix.rows, tile.rows), ceil_div(matrix.columns, tile.columns)}))
      return std::make_shared<Fp8Matrix>(codes, scales, matrix, tile);
  }
  throw InputError(
      "{}: tensor {} has shape [{}], which is not one scale for the matrix, for each row, or for each "
      "block of config.json's weight_block_size",
      scales.file->path().string(), scale_name, fmt::join(scales.shape, ", "));
}

std::shared_ptr<const StoredMatrix> mxfp4_matrix(MatrixFinder& finder, const std::string& name,
                                                 std::vector<int64_t> shape) {
  const int64_t columns = shape.back();
  if (columns % WeightBlock::kSize != 0)
    throw InputError("{}: the rows of {} are not whole MXFP4 blocks", finder.source, name);
  shape.back() /= WeightBlock::kSize;
  const StoredTensor& scales = finder.tensor(name + "_scales", shape);
  shape.push_back(WeightBlock::kSize / 2);
  const StoredTensor& codes = finder.tensor(name + "_blocks", shape);
  if (codes.type_label != "U8") reject_type(codes, name + "_blocks");
  if (scales.type_label != "U8" && scales.type_label != "F8_E8M0") reject_type(scales, name + "_scales");
  return std::make_shared<Mxfp4Matrix>(codes, scales, columns);
}

}  // namespace

void StoredMatrix::read_floats(int64_t first, int64_t count, float* out) const {
  std::vector<WeightBlock> blocks(count * columns / WeightBlock::kSize);
  read_blocks(first, count, blocks.data());
  const BlockForm form = block_form(type);
  for (size_t i = 0; i < blocks.size(); ++i) dequantize(form, blocks[i], out + i * WeightBlock::kSize);
}

void StoredMatrix::read_blocks(int64_t /*first*/, int64_t /*count*/, WeightBlock* /*out*/) const {
  throw RunError("{} has no blocks of 32 weights", type_name(type));
}

void StoredMatrix::read_part(int64_t row, int64_t first_column, int64_t count, float* out) const {
  std::vector<float> whole(columns);
  read_floats(row, 1, whole.data());
  std::copy_n(&whole[first_column], count, out);
}

const StoredTensor& MatrixFinder::tensor(const std::string& name) {
  const auto found = stored.find(name);
  if (found == stored.end()) {
    throw InputError(
        "{}: tensor {} is missing, and the file's names start as in {}; use the config and all the weights "
        "of one model",
        source, name, stored.empty() ? "no tensor at all" : stored.begin()->first);
  }
  used.insert(name);
  return found->second;
}

const StoredTensor& MatrixFinder::tensor(const std::string& name, const std::vector<int64_t>& shape) {
  const StoredTensor& found = tensor(name);
  if (without_ones(found.shape) == without_ones(shape)) return found;
  throw InputError(
      "{}: tensor {} has shape [{}] where the model's config calls for [{}]; use the config and the weights "
      "of "
      "one model",
      found.file->path().string(), name, fmt::join(found.shape, ", "), fmt::join(shape, ", "));
}

std::shared_ptr<const StoredMatrix> MatrixFinder::matrix(const std::string& name,
                                                         const std::vector<int64_t>& shape) {
  if (stored.contains(name + "_blocks")) return mxfp4_matrix(*this, name, shape);
  if (shape.size() == 2 && holds_packed_words(stored, name))
    return packed_words_matrix(*this, name, {shape[0], shape[1]});
  const StoredTensor& found = tensor(name);
  if (!found.type && found.type_label == "F8_E4M3" && shape.size() > 1)
    return fp8_matrix(*this, name, tensor(name, shape), shape);
  if (!found.type || shape.back() % packing_of(*found.type).values != 0) reject_type(found, name);
  return std::make_shared<PlainMatrix>(*found.type, tensor(name, shape), shape.back());
}

bool holds_matrix(const StoredTensors& stored, const std::string& name) {
  return stored.contains(name) || stored.contains(name + "_blocks") || holds_packed_words(stored, name);
}

void reject_type(const StoredTensor& tensor, std::string_view name) {
  throw InputError("{}: tensor {} has type {}, which is not supported there; get the model in another type",
                   tensor.file->path().string(), name, tensor.type_label);
}

std::vector<float> read_scales(const StoredTensor& tensor, int64_t first, int64_t count) {
  std::vector<float> scales(count);
  if (tensor.type) {
    PlainMatrix(*tensor.type, tensor, 1).read_floats(first, count, scales.data());
  } else {
    std::ranges::transform(read_tensor_bytes(tensor, first, count), scales.begin(),
                           [](uint8_t exponent) { return 2 * mxfp4_scale(exponent); });
  }
  return scales;
}

}  // namespace stridewise
