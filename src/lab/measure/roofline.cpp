#include "lab/measure/roofline.h"

#include <algorithm>
#include <cmath>

namespace stridewise {
namespace {

// The weights of one expert's MLP, over all layers. A dense model has one expert.
double expert_weights(const Architecture& model) {
  return (model.gated_mlp ? 3.0 : 2.0) * model.layers * model.width * model.mlp_width;
}

double projection_weights_per_token(const Architecture& model) {
  const double attention = 2.0 * model.layers * model.width * (model.query_width() + model.kv_width());
  return attention + model.experts_per_token * expert_weights(model);
}

double output_weights(const Architecture& model) { return static_cast<double>(model.vocab) * model.width; }

// Several tokens read the weights once between them, but reach more experts than one token does.
double weight_bytes_read(const BenchSetup& setup, int tokens) {
  const Architecture& model = setup.architecture();
  const WeightSizes sizes = setup.session->weight_sizes();
  const double chosen = model.experts_per_token;
  const double reached = model.experts * (1 - std::pow(1 - chosen / model.experts, tokens));
  const double bytes_per_weight = static_cast<double>(sizes.bytes) / static_cast<double>(sizes.elements);
  return static_cast<double>(sizes.bytes_per_step) +
         (reached - chosen) * expert_weights(model) * bytes_per_weight;
}

// One token's keys, values and scales in one layer.
double cache_entry_bytes(const BenchSetup& setup) {
  const EngineSettings& settings = setup.settings;
  const double positions = static_cast<double>(settings.prefill_capacity) + settings.ar_capacity;
  return static_cast<double>(setup.engine_bytes().cache) / positions / settings.slots /
         setup.architecture().layers;
}

// The cache entries, over all layers, that the last of `length` tokens attends to.
double entries_seen(const Architecture& model, int length) {
  double entries = 0;
  for (int layer = 0; layer < model.layers; ++layer) {
    entries += model.window(layer) > 0 ? std::min(length, model.window(layer)) : length;
  }
  return entries;
}

// A score and a weighted value for each query head.
double ops_per_entry(const Architecture& model) { return 4.0 * model.query_width(); }

double prompt_cache_bytes(const BenchSetup& setup, int length) {
  return cache_entry_bytes(setup) * length * setup.architecture().layers;
}

}  // namespace

Work prefill_work(const BenchSetup& setup, int length, bool int16_attention) {
  const Architecture& model = setup.architecture();
  double entries = 0;
  for (int token = 1; token <= length; ++token) entries += entries_seen(model, token);
  return {.bytes = weight_bytes_read(setup, length) + prompt_cache_bytes(setup, length),
          .matmul_ops = 2 * (projection_weights_per_token(model) * length + output_weights(model)),
          .attention_ops = ops_per_entry(model) * entries,
          .int16_attention = int16_attention};
}

Work insert_work(const BenchSetup& setup, int length) {
  return {.bytes = 2 * prompt_cache_bytes(setup, length)};
}

Work generate_work(const BenchSetup& setup) {
  const Architecture& model = setup.architecture();
  const int slots = setup.settings.slots;
  const double entries = slots * entries_seen(model, setup.plan.cache_fill + 1);
  return {.bytes = weight_bytes_read(setup, slots) + entries * cache_entry_bytes(setup),
          .matmul_ops = 2 * (projection_weights_per_token(model) + output_weights(model)) * slots,
          .attention_ops = ops_per_entry(model) * entries};
}

LimitShares limit_shares(const Work& work, double seconds, const cpu::Limits& limits, bool integer_matmul) {
  const double matmul_peak = integer_matmul ? limits.int8_ops_per_second : limits.float_ops_per_second;
  const double attention_peak = (work.int16_attention ? 2 : 1) * limits.float_ops_per_second;
  return {.memory = work.bytes / limits.memory_bytes_per_second / seconds,
          .arithmetic = (work.matmul_ops / matmul_peak + work.attention_ops / attention_peak) / seconds};
}

}  // namespace stridewise
