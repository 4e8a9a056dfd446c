#include "lab/measure/miniature.h"

#include <algorithm>
#include <cmath>

#include "backends/made_up.h"
#include "base/numbers.h"
#include "engine/cache_sizes.h"
#include "model/tensors.h"

namespace stridewise {
namespace {

// What is left over after whole tiles and blocks stays as it was.
int narrowed(int size, int least) { return std::min(size, least + size % 256); }

// The first layer, and the last of another kind or else the last of all. Only a second layer reads what a
// prompt's earlier tokens attended to, but it costs the plain loops a whole layer for every token.
std::vector<int> kept_layers(const Architecture& model, MiniatureUse use, double length) {
  constexpr double kMostProducts = 2e10;  // several seconds
  const LayerSpec& first = model.layers.front();
  int other = model.depth() - 1;
  for (int index = 1; index < model.depth(); ++index) {
    const LayerSpec& layer = model.layers[index];
    if (layer.owns_cache() &&
        (layer.mixer != first.mixer || layer.attention.window != first.attention.window))
      other = index;
  }
  other = model.cache_layer(other);
  const double matrices = 2.0 * model.width * (first.attention.query_width() + first.attention.kv_width()) +
                          3.0 * model.width * (first.mlp_width + first.experts.count * first.experts.width);
  const bool too_slow = use == MiniatureUse::prompts &&
                        length * (matrices + length * first.attention.query_width()) > kMostProducts;
  static_assert(kMadeUpLayers == 2);
  return too_slow || other == 0 ? std::vector{0} : std::vector{0, other};
}

// A model that does not divide its scores by the root of head_dim has learned small norm weights instead.
// Without them its softmax would be so sharp that rounding looked like a fault.
float query_gain(const AttentionSpec& attention) {
  const float score_size = attention.query_scale * std::sqrt(static_cast<float>(attention.head_dim));
  return std::exp2(-std::max(std::round(std::log2(score_size)), 0.0F));
}

class MiniatureWeights final : public WeightSource {
 public:
  /// `gains` multiply each layer's attention output. `originals` are its layers' numbers in the model.
  MiniatureWeights(const Model& model, Architecture architecture, std::vector<float> gains,
                   std::vector<int> originals)
      : model_(model),
        architecture_(std::move(architecture)),
        gains_(std::move(gains)),
        originals_(std::move(originals)) {}

  ElementType type(const TensorId& id) const override {
    return model_.type_of({id.role, is_in_layer(id.role) ? originals_[id.layer] : 0, id.part, id.bias});
  }

  void read_rows(const TensorId& id, int64_t first, int64_t count, float* out) const override {
    const int64_t columns = shape_of(architecture_, id).columns;
    const float centre = id.bias || id.role == Role::convolution ? 0
                         : id.role == Role::decay_rate           ? -0.02F
                         : is_vector(id)                         ? 1
                                                                 : 0;
    const float gain = id.role == Role::query_norm ? query_gain(architecture_.layers[id.layer].attention) : 1;
    const BlockForm form = block_form(type(id));
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t start = 0; start < columns; start += WeightBlock::kSize) {
        std::array<float, WeightBlock::kSize> weights{};
        dequantize(form, block_at(id, row, start, columns), weights.data());
        for (int i = 0; i < std::min<int64_t>(WeightBlock::kSize, columns - start); ++i)
          *out++ = gain * (centre + weights[i]);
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
    if (id.role == Role::convolution) return 0.5F;
    if (id.role == Role::decay_rate) return 0.005F;
    if (is_vector(id)) return 0.15F;
    if (id.role == Role::embedding) return 0.5F / architecture_.embedding_scale;
    if (id.role == Role::positions) return 0.5F;
    return (id.role == Role::attention_out ? gains_[id.layer] : 1) / std::sqrt(static_cast<float>(columns));
  }

  // Codes of at most -7 to 7 and scales of a few bits, which every weight type holds exactly.
  WeightBlock block_at(const TensorId& id, int64_t row, int64_t start, int64_t columns) const {
    const BlockForm form = block_form(type(id));
    const auto bits_at = [&](int64_t column) {
      uint64_t bits = 0;
      for (const int64_t part :
           std::initializer_list<int64_t>{static_cast<int>(id.role), id.layer, id.part, id.bias, row, column})
        bits = mix_bits(bits + part);
      return bits;
    };
    const int highest = form.bits == 2 || form.bits == 3 ? 3 : 7;
    const int lowest = form.bits > 0 && form.lowest_code() == 0 ? 0 : -highest;
    const float level_size =
        form.levels == nullptr ? static_cast<float>(highest - lowest) / 2 : std::abs(form.levels[15]);
    const float step = std::exp2(std::round(std::log2(deviation_of(id, columns) / (0.7F * level_size))));
    const uint64_t shared = bits_at(start - start % (int64_t{WeightBlock::kSize} * form.blocks_per_scale));
    const uint64_t bits = bits_at(start);
    WeightBlock block = {.scale = step * (shared % 2 == 0 ? 1 : 1.25F) / (form.steps > 0 ? 4 : 1)};
    if (form.has_offsets)
      block.offset = lowest == 0 ? -level_size * block.scale : step * (shared % 4 < 2 ? 1 : -1);
    if (form.steps > 0) {
      block.steps = block.lifts = {static_cast<int8_t>(3 + bits % 3),
                                   static_cast<int8_t>(3 + (form.steps == 2 ? bits / 3 : bits) % 3)};
    }
    for (int i = 0; i < WeightBlock::kSize; ++i) {
      const uint64_t draw = mix_bits(bits + i / 4) >> (i % 4 * 16) & 0xFFFF;
      block.codes[i] = static_cast<int8_t>(static_cast<int>(draw * (highest - lowest + 1) >> 16) + lowest);
    }
    return block;
  }

  const Model& model_;
  Architecture architecture_;
  std::vector<float> gains_;
  std::vector<int> originals_;
};

}  // namespace

Miniature miniature_of(const Model& model, MiniatureUse use, int length, int capacity) {
  Architecture small = model.architecture;
  small.width = narrowed(small.width, 256);
  small.vocab = narrowed(small.vocab, 2048);
  if (small.learned_positions > 0) small.learned_positions = capacity;
  for (LayerSpec& layer : small.layers) {
    layer.mlp_width = narrowed(layer.mlp_width, 256);
    layer.latent.query_rank = narrowed(layer.latent.query_rank, 256);
    layer.experts.width = narrowed(layer.experts.width, 256);
    // Every expert is chosen, since rounding can tip a router's choice and change the logits wholly.
    layer.experts.count = layer.experts.chosen = std::min(layer.experts.count, 2);
    layer.experts.groups = layer.experts.chosen_groups = 1;
  }
  const std::vector<int> originals = kept_layers(small, use, length);
  small.layers = {small.layers.front(), small.layers[originals.back()]};
  small.layers.resize(originals.size());

  // An average over n unrelated values has the size 1 / sqrt(n), and would be lost beside the rest. Within a
  // prompt, the second layer's values are not unrelated.
  std::vector<float> gains(small.depth(), 1);
  for (int layer = 0; layer < (use == MiniatureUse::prompts ? 1 : small.depth()); ++layer) {
    if (small.layers[layer].is_recurrent()) continue;
    const int64_t seen = tokens_seen(small.layers[layer], length);
    gains[layer] = (use == MiniatureUse::prompts ? 1.0F : 2.0F) * std::sqrt(static_cast<float>(seen + 1));
  }
  return {small, std::make_unique<MiniatureWeights>(model, small, std::move(gains), originals)};
}

}  // namespace stridewise
