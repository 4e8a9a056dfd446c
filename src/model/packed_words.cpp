#include "model/packed_words.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/numbers.h"
#include "model/diagnosis.h"

namespace stridewise {

/// A row is spread over its whole tensor, so the one that is being loaded is kept in memory.
struct LoadedWords {
  struct Arrays {
    const void* owner = nullptr;
    std::vector<uint32_t> codes;
    std::vector<uint32_t> zeros;  ///< empty if each is the middle code
    std::vector<float> scales;
  };

  std::mutex mutex;
  std::shared_ptr<const Arrays> latest;
};

namespace {

std::string stem_of(const std::string& name) {
  return name.substr(0, name.size() - std::string_view("weight").size());
}

int64_t element_count(const StoredTensor& tensor) { return stored_bytes(ElementType::fp8, tensor.shape); }

std::vector<uint32_t> read_words(const StoredTensor& tensor) {
  std::vector<uint32_t> words(tensor.file ? element_count(tensor) : 0);
  if (tensor.file) tensor.file->read(tensor.offset, words.size() * sizeof(uint32_t), words.data());
  return words;
}

struct WordTensors {
  StoredTensor codes;
  StoredTensor scales;
  StoredTensor zeros;         ///< has no file if there are none
  StoredTensor input_groups;  ///< likewise, where the groups are runs of neighbours
};

// With n codes in a word:   codes           scales          zeros
//   gptq                    [in / n, out]   [groups, out]   [groups, out / n]
//   awq                     [in, out / n]   [groups, out]   [groups, out / n], the even outputs of a word
//   first along_rows              [out, in / n]   [out, groups]   [out / n, groups]
class WordMatrix final : public StoredMatrix {
 public:
  WordMatrix(ElementType element_type, TensorShape shape, WordTensors tensors, const MatrixFinder& finder)
      : StoredMatrix(element_type, shape.columns),
        rows_(shape.rows),
        groups_(element_count(tensors.scales) / shape.rows),
        tensors_(std::move(tensors)),
        packing_(finder.quantization.packing),
        bits_(finder.quantization.bits),
        zero_shift_(finder.quantization.zero_shift),
        loaded_(finder.loaded_words) {}

  void read_floats(int64_t first, int64_t count, float* out) const override {
    const auto arrays = load();
    const std::vector<uint8_t> codes = codes_of(*arrays, first, count);
    const std::vector<uint32_t> listed = read_words(tensors_.input_groups);
    const int64_t group_size = columns / groups_;
    for (int64_t row = 0; row < count; ++row) {
      std::vector<Group> groups(groups_);
      for (int64_t group = 0; group < groups_; ++group) groups[group] = group_of(*arrays, first + row, group);
      for (int64_t input = 0; input < columns; ++input) {
        const Group& group = groups[listed.empty() ? input / group_size : listed[input]];
        *out++ = group.scale * static_cast<float>(codes[row * columns + input] - group.zero);
      }
    }
  }

  void read_blocks(int64_t first, int64_t count, WeightBlock* out) const override {
    const auto arrays = load();
    const std::vector<uint8_t> codes = codes_of(*arrays, first, count);
    for (int64_t at = 0; at < count * columns; at += WeightBlock::kSize, ++out) {
      const Group group = group_of(*arrays, first + at / columns, at % columns / (columns / groups_));
      *out = {group.scale, group.scale * static_cast<float>(8 - group.zero)};
      for (int i = 0; i < WeightBlock::kSize; ++i) out->codes[i] = static_cast<int8_t>(codes[at + i] - 8);
    }
  }

 private:
  struct Group {
    float scale;
    int zero;
  };

  std::shared_ptr<const LoadedWords::Arrays> load() const {
    const std::scoped_lock lock(loaded_->mutex);
    if (!loaded_->latest || loaded_->latest->owner != this) {
      loaded_->latest = std::make_shared<LoadedWords::Arrays>(
          LoadedWords::Arrays{this, read_words(tensors_.codes), read_words(tensors_.zeros),
                              read_scales(tensors_.scales, 0, groups_ * rows_)});
    }
    return loaded_->latest;
  }

  int field(uint32_t word, int64_t index) const {
    if (packing_ == WordPacking::awq) index = index / 2 + index % 2 * 4;
    return static_cast<int>(word >> (index * bits_)) & ((1 << bits_) - 1);
  }

  Group group_of(const LoadedWords::Arrays& arrays, int64_t row, int64_t group) const {
    const int per_word = 32 / bits_;
    const bool by_rows = packing_ == WordPacking::along_rows;
    const float scale = arrays.scales[by_rows ? row * groups_ + group : group * rows_ + row];
    if (arrays.zeros.empty()) return {scale, 1 << (bits_ - 1)};
    const int64_t word = by_rows ? row / per_word * groups_ + group
                                 : group * ceil_div<int64_t>(rows_, per_word) + row / per_word;
    return {scale, (field(arrays.zeros[word], row % per_word) + zero_shift_) & ((1 << bits_) - 1)};
  }

  // [count, columns]. The rows vary fastest, as they do in two of the three packings.
  std::vector<uint8_t> codes_of(const LoadedWords::Arrays& arrays, int64_t first, int64_t count) const {
    const int shift = bits_ == 2 ? 4 : bits_ == 4 ? 3 : 2;
    const int64_t last = (1 << shift) - 1;
    std::vector<uint8_t> codes(count * columns);
    for (int64_t input = 0; input < columns; ++input) {
      for (int64_t row = first; row < first + count; ++row) {
        const int64_t word = packing_ == WordPacking::gptq ? (input >> shift) * rows_ + row
                             : packing_ == WordPacking::awq
                                 ? input * ((rows_ + last) >> shift) + (row >> shift)
                                 : row * ((columns + last) >> shift) + (input >> shift);
        codes[(row - first) * columns + input] = static_cast<uint8_t>(
            field(arrays.codes[word], (packing_ == WordPacking::awq ? row : input) & last));
      }
    }
    return codes;
  }

  int64_t rows_;
  int64_t groups_;
  WordTensors tensors_;
  WordPacking packing_;
  int bits_;
  int zero_shift_;
  std::shared_ptr<LoadedWords> loaded_;
};

// GPTQ may have ordered the inputs by importance before it grouped them.
bool has_scattered_groups(const StoredTensor& listed, int64_t groups, const std::string& name) {
  const std::vector<uint32_t> group_of = read_words(listed);
  const auto size = ceil_div<int64_t>(std::ssize(group_of), groups);
  bool is_scattered = std::ssize(group_of) % groups != 0;
  for (int64_t input = 0; input < std::ssize(group_of); ++input) {
    if (group_of[input] >= groups)
      reject_damaged(listed.file->path(), name + " names a group that has no scale");
    is_scattered |= group_of[input] != input / size;
  }
  return is_scattered;
}

}  // namespace

bool holds_packed_words(const StoredTensors& stored, const std::string& name) {
  return name.ends_with(".weight") &&
         (stored.contains(stem_of(name) + "qweight") || stored.contains(name + "_packed"));
}

std::shared_ptr<const StoredMatrix> packed_words_matrix(MatrixFinder& finder, const std::string& name,
                                                        TensorShape shape) {
  const HfQuantization& quantization = finder.quantization;
  if (!quantization.type)
    throw InputError("{}: {} is quantized, but config.json has no quantization_config", finder.source, name);
  const auto [rows, columns] = shape;
  const bool by_rows = quantization.packing == WordPacking::along_rows;
  const auto words = [&](int64_t count) { return ceil_div<int64_t>(count, 32 / quantization.bits); };
  const auto part = [&](const char* of_rows, const char* otherwise) {
    return by_rows ? name + of_rows : stem_of(name) + otherwise;
  };
  const auto integers = [&](const std::string& part_name, const std::vector<int64_t>& part_shape) {
    const StoredTensor& tensor = finder.tensor(part_name, part_shape);
    if (tensor.type_label != "I32") reject_type(tensor, part_name);
    return tensor;
  };

  const std::string scales = part("_scale", "scales");
  const int64_t groups = std::max<int64_t>(element_count(finder.tensor(scales)) / rows, 1);
  WordTensors tensors = {
      integers(part("_packed", "qweight"), by_rows ? std::vector{rows, words(columns)}
                                           : quantization.packing == WordPacking::awq
                                               ? std::vector{columns, words(rows)}
                                               : std::vector{words(columns), rows}),
      finder.tensor(scales, by_rows ? std::vector{rows, groups} : std::vector{groups, rows})};
  if (!tensors.scales.type) reject_type(tensors.scales, scales);
  if (const std::string zeros = part("_zero_point", "qzeros"); !by_rows || finder.stored.contains(zeros))
    tensors.zeros =
        integers(zeros, by_rows ? std::vector{words(rows), groups} : std::vector{groups, words(rows)});
  if (const std::string listed = part("_g_idx", "g_idx"); finder.stored.contains(listed)) {
    const StoredTensor tensor = integers(listed, {columns});
    if (has_scattered_groups(tensor, groups, listed)) tensors.input_groups = tensor;
  }
  if (!tensors.input_groups.file && columns % groups != 0)
    throw InputError("{}: the {} inputs of {} are not {} equal groups", finder.source, columns, name, groups);
  finder.used.insert(name + "_shape");

  const int64_t size = columns / groups;
  const ElementType type =
      quantization.bits > 4 || tensors.input_groups.file || size % WeightBlock::kSize != 0
          ? ElementType::recoded
      : size % 128 == 0 ? ElementType::int4_g128
                        : ElementType::int4_g32;
  if (!finder.loaded_words) finder.loaded_words = std::make_shared<LoadedWords>();
  return std::make_shared<WordMatrix>(type, shape, std::move(tensors), finder);
}

}  // namespace stridewise
