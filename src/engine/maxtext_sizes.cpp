#include "engine/maxtext_sizes.h"

#include <initializer_list>

#include "base/numbers.h"
#include "model/element_types.h"

namespace stridewise {
namespace {

constexpr int kScaleBits = 16;
constexpr int kIndexBits = 32;

void add_sizes(ArraySizes& total, int64_t elements, int64_t bytes) {
  total.elements = saturating_product({total.elements + elements});
  total.bytes = saturating_product({total.bytes + bytes});
}

void add_array(ArraySizes& total, std::initializer_list<int64_t> shape, int bits) {
  const int64_t elements = saturating_product(shape);
  add_sizes(total, elements,
            bits == 4 ? ceil_div<int64_t>(elements, 2) : saturating_product({elements, bits / 8}));
}

/// Keys, values, their scales and segment ids, or the states, in every layer.
ArraySizes cache_rows(const Architecture& model, const EngineSettings& settings, int64_t slots,
                      int64_t length) {
  ArraySizes total;
  for (const LayerSpec& layer : model.layers) {
    const int scales_per_row = settings.scale_axis == CacheScaleAxis::dkv ? layer.attention.kv_heads : 1;
    for (int plane = 0; plane < layer.cache_planes(); ++plane) {
      const CacheType type = plane == 0 ? settings.key_type : settings.value_type;
      add_array(total, {slots, length, layer.attention.kv_width()}, bits_of(type));
      if (is_quantized(type)) add_array(total, {slots, length, scales_per_row}, kScaleBits);
    }
    if (layer.owns_cache()) add_array(total, {slots, length}, kIndexBits);
    add_array(total, {slots, model.state_size(layer)}, 32);
  }
  return total;
}

}  // namespace

ArraySizes maxtext_weight_sizes(const Architecture& architecture, const WeightSettings& settings,
                                ElementType stored_type) {
  const Packing packing = packing_of(settings.weight_dtype.value_or(stored_type));
  ArraySizes total;
  for (const TensorId& id : tensors_of(architecture)) {
    const auto [rows, columns] = shape_of(architecture, id);
    const MatrixQuantization quantization = quantization_of(settings, id);
    if (quantization.weight_bits == 0) {
      const int64_t elements = saturating_product({rows, columns});
      add_sizes(total, elements, saturating_product({elements / packing.values, packing.bytes}));
    } else {
      const int64_t tiles =
          quantization.tile_size > 0 ? ceil_div<int64_t>(columns, quantization.tile_size) : 1;
      add_array(total, {rows, columns}, quantization.weight_bits);
      add_array(total, {rows, tiles}, kScaleBits);
    }
  }
  return total;
}

ArraySizes maxtext_cache_sizes(const Architecture& architecture, const EngineSettings& settings) {
  const int64_t length = int64_t{settings.prefill_capacity} + settings.ar_capacity;
  ArraySizes total = cache_rows(architecture, settings, settings.slots, length);
  add_array(total, {std::ranges::count_if(architecture.layers, &LayerSpec::owns_cache)}, kIndexBits);
  return total;
}

ArraySizes maxtext_prefix_cache_sizes(const Architecture& architecture, const EngineSettings& settings,
                                      int length) {
  return cache_rows(architecture, settings, 1, length);
}

ArraySizes maxtext_prefix_logits_sizes(const Architecture& architecture) {
  return {architecture.vocab, architecture.vocab * int64_t{sizeof(float)}};
}

double maxtext_prefill_tflops(const Architecture& architecture, int64_t weight_elements, int length,
                              int devices) {
  const double tokens = length;
  const double weights = 2 * static_cast<double>(weight_elements) * tokens;
  double attention = 0;
  for (const LayerSpec& layer : architecture.layers)
    attention += 2 * tokens * tokens * layer.attention.query_width();
  return (weights + attention) / devices / 1e12;
}

double maxtext_bandwidth(int64_t weight_bytes, int64_t cache_bytes, int devices, double step_seconds) {
  return static_cast<double>(weight_bytes + cache_bytes) / 1e9 / devices / step_seconds;
}

}  // namespace stridewise
