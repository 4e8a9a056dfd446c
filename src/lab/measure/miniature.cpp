#include "lab/measure/miniature.h"

#include <algorithm>
#include <cmath>

#include "backends/made_up.h"
#include "base/numbers.h"
#include "model/tensors.h"

namespace stridewise {
namespace {

// What is left over after whole tiles and blocks stays as it was.
int narrowed(int size, int least) { return std::min(size, least + size % 256); }

// Only a second layer reads what a prompt's earlier tokens attended to, but it costs the plain loops a whole
// layer for every token.
int miniature_layers(const Architecture& model, MiniatureUse use, double length) {
  constexpr double kMostProducts = 2e10;  // several seconds
  const double matrices = 2.0 * model.width * (model.query_width() + model.kv_width()) +
                          3.0 * model.experts * model.width * model.mlp_width;
  const bool too_slow =
      use == MiniatureUse::prompts && length * (matrices + length * model.query_width()) > kMostProducts;
  return too_slow ? 1 : std::min(model.layers, kMadeUpLayers);
}

class MiniatureWeights final : public WeightSource {
 public:
  /// `gains` multiply each layer's attention output.
  MiniatureWeights(const Model& model, Architecture architecture, std::vector<float> gains)
      : model_(model), architecture_(std::move(architecture)), gains_(std::move(gains)) {}

  ElementType type(const TensorId& id) const override { return model_.type_of(id); }

  void read_rows(const TensorId& id, int64_t first, int64_t count, float* out) const override {
    const int64_t columns = shape_of(architecture_, id).columns;
    const float centre = is_norm(id.role) && !id.bias ? 1 : 0;
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t start = 0; start < columns; start += WeightBlock::kSize) {
        const WeightBlock block = block_at(id, row, start, columns);
        for (int i = 0; i < std::min<int64_t>(WeightBlock::kSize, columns - start); ++i)
          *out++ = centre + block.scale * static_cast<float>(block.codes[i]) + block.offset;
      }
    }
  }

  void read_blocks(const TensorId& id, int64_t first, int64_t count, WeightBlock* out) const override {
    const int64_t columns = shape_of(architecture_, id).columns;
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t start = 0; start < columns; start += WeightBlock::kSize)
        *out++ = block_at(id, row, start, columns);
    }
  }

 private:
  // The standard deviation of a tensor's values, such that every operation has a like share in the logits.
  float deviation_of(const TensorId& id, int64_t columns) const {
    if (id.bias) return id.role == Role::value || id.role == Role::attention_norm ? 0.01F : 0.15F;
    if (is_norm(id.role)) return 0.15F;
    if (id.role == Role::embedding) return 0.5F / architecture_.embedding_scale;
    if (id.role == Role::positions) return 0.5F;
    return (id.role == Role::attention_out ? gains_[id.layer] : 1) / std::sqrt(static_cast<float>(columns));
  }

  // Codes of -7 to 7 and scales of a few bits, which every weight type holds exactly.
  WeightBlock block_at(const TensorId& id, int64_t row, int64_t start, int64_t columns) const {
    constexpr float kCodeDeviation = 4.9F;
    uint64_t bits = 0;
    for (const int64_t part :
         std::initializer_list<int64_t>{static_cast<int>(id.role), id.layer, id.expert, id.bias, row, start})
      bits = mix_bits(bits + part);
    const float step = std::exp2(std::round(std::log2(deviation_of(id, columns) / kCodeDeviation)));
    WeightBlock block = {.scale = step * (bits % 2 == 0 ? 1 : 1.25F)};
    if (has_offsets(type(id))) block.offset = step * (bits % 4 < 2 ? 1 : -1);
    for (int i = 0; i < WeightBlock::kSize; ++i) {
      const uint64_t draw = mix_bits(bits + i / 4) >> (i % 4 * 16) & 0xFFFF;
      block.codes[i] = static_cast<int8_t>(static_cast<int>(draw * 15 >> 16) - 7);
    }
    return block;
  }

  const Model& model_;
  Architecture architecture_;
  std::vector<float> gains_;
};

}  // namespace

Miniature miniature_of(const Model& model, MiniatureUse use, int length, int capacity) {
  Architecture small = model.architecture;
  small.width = narrowed(small.width, 256);
  small.mlp_width = narrowed(small.mlp_width, 256);
  small.vocab = narrowed(small.vocab, 2048);
  // Every expert is chosen, since rounding can tip a router's choice and change the logits wholly.
  small.experts = small.experts_per_token = std::min(small.experts, 2);
  if (small.learned_positions > 0) small.learned_positions = capacity;
  small.layers = miniature_layers(small, use, length);
  // The second layer gets the model's other kind of window, if it has one.
  const auto other =
      std::ranges::find_if(small.windows, [&](int window) { return window != small.window(0); });
  if (other != small.windows.end()) small.windows[1] = *other;
  small.windows.resize(std::min<size_t>(small.windows.size(), small.layers));

  // An average over n unrelated values has the size 1 / sqrt(n), and would be lost beside the rest. Within a
  // prompt, the second layer's values are not unrelated.
  std::vector<float> gains(small.layers, 1);
  for (int layer = 0; layer < (use == MiniatureUse::prompts ? 1 : small.layers); ++layer) {
    const int seen = small.window(layer) > 0 ? std::min(small.window(layer), length) : length;
    gains[layer] = (use == MiniatureUse::prompts ? 1.0F : 2.0F) * std::sqrt(static_cast<float>(seen + 1));
  }
  return {small, std::make_unique<MiniatureWeights>(model, small, std::move(gains))};
}

}  // namespace stridewise
