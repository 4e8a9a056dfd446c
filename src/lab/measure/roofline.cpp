#include "lab/measure/roofline.h"
#include "engine/cache_sizes.h"

#include <algorithm>
#include <cmath>

namespace stridewise {
namespace {

// The weights that one token is multiplied by, in the layers.
double layer_weights_per_token(const Architecture& model) {
  double weights = 0;
  for (const TensorId& id : tensors_of(model)) {
    const auto [rows, columns] = shape_of(model, id);
    if (is_projection(id) && counts_for_one_token(model, id)) weights += static_cast<double>(rows * columns);
  }
  return weights;
}

double output_weights(const Architecture& model) { return static_cast<double>(model.vocab) * model.width; }

// Several tokens read the weights once between them, but reach more experts than one token does.
double weight_bytes_read(const BenchSetup& setup, int tokens) {
  const Architecture& model = setup.architecture();
  const WeightSizes sizes = setup.session->weight_sizes();
  double further_weights = 0;
  for (const LayerSpec& layer : model.layers) {
    const double chosen = layer.experts.chosen;
    const double reached =
        chosen == 0 ? 0 : layer.experts.count * (1 - std::pow(1 - chosen / layer.experts.count, tokens));
    further_weights += (reached - chosen) * (model.gated_mlp ? 3.0 : 2.0) * model.width * layer.experts.width;
  }
  return static_cast<double>(sizes.bytes_per_step) +
         further_weights * static_cast<double>(sizes.bytes) / static_cast<double>(sizes.elements);
}

// What the last of `length` tokens reads of its sequence's past.
double past_bytes(const BenchSetup& setup, int length) {
  const Architecture& model = setup.architecture();
  int64_t bytes = 0;
  for (int index = 0; index < model.depth(); ++index) {
    const LayerSpec& layer = model.layers[model.cache_layer(index)];
    bytes += tokens_seen(layer, length) * entry_bytes(layer, setup.settings) + state_bytes(model, layer);
  }
  return static_cast<double>(bytes);
}

// A score and a weighted value for each query head and position, and three products with a state.
double mixer_ops(const Architecture& model, int length) {
  double ops = 0;
  for (const LayerSpec& layer : model.layers)
    ops += 4.0 * layer.attention.query_width() * static_cast<double>(tokens_seen(layer, length)) +
           6.0 * layer.delta.key_dim * layer.delta.value_width();
  return ops;
}

}  // namespace

Work prefill_work(const BenchSetup& setup, int length, bool int16_attention) {
  const Architecture& model = setup.architecture();
  double ops = 0;
  for (int token = 1; token <= length; ++token) ops += mixer_ops(model, token);
  return {.bytes = weight_bytes_read(setup, length) + past_bytes(setup, length),
          .matmul_ops = 2 * (layer_weights_per_token(model) * length + output_weights(model)),
          .attention_ops = ops,
          .int16_attention = int16_attention};
}

Work insert_work(const BenchSetup& setup, int length) { return {.bytes = 2 * past_bytes(setup, length)}; }

Work generate_work(const BenchSetup& setup) {
  const Architecture& model = setup.architecture();
  const int slots = setup.settings.slots;
  const int length = setup.plan.cache_fill + 1;
  return {.bytes = weight_bytes_read(setup, slots) + slots * past_bytes(setup, length),
          .matmul_ops = 2 * (layer_weights_per_token(model) + output_weights(model)) * slots,
          .attention_ops = slots * mixer_ops(model, length)};
}

LimitShares limit_shares(const Work& work, double seconds, const cpu::Limits& limits, bool integer_matmul) {
  const double matmul_peak = integer_matmul ? limits.int8_ops_per_second : limits.float_ops_per_second;
  const double attention_peak = (work.int16_attention ? 2 : 1) * limits.float_ops_per_second;
  return {.memory = work.bytes / limits.memory_bytes_per_second / seconds,
          .arithmetic = (work.matmul_ops / matmul_peak + work.attention_ops / attention_peak) / seconds};
}

}  // namespace stridewise
