// What a back end needs to know of a config, as plain data.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/files.h"
#include "config/axis_order.h"
#include "config/config.h"
#include "model/tensors.h"
#include "model/weight_source.h"

namespace stridewise {

/// How one matrix is quantized. 0 bits means not at all.
struct MatrixQuantization {
  int weight_bits = 0;      ///< 0, 4 or 8
  int activation_bits = 0;  ///< 0 or 8
  int tile_size = -1;       ///< inputs that share a scale in MaxText; -1 for a whole row
  float weight_clip = 1;    ///< `w_scale`: the share of the largest magnitude that the codes reach

  bool operator==(const MatrixQuantization&) const = default;
};

/// One entry of an `intmp` file, with the file's defaults filled in.
struct QuantizationRule {
  std::string pattern;  ///< must match a whole MaxText module path
  MatrixQuantization quantization;

  bool operator==(const QuantizationRule&) const = default;
};

/// MaxText's `ici_` keys as given: the devices along each axis of the mesh. One may be -1, for all that are
/// left.
struct Parallelism {
  int data = 1;
  int fsdp = -1;
  int tensor = 1;
  int autoregressive = 1;

  bool operator==(const Parallelism&) const = default;
};

/// With a -1 replaced by the devices that are left. Throws InputError unless the axes multiply to `devices`.
Parallelism spread_over(const Parallelism& asked, int devices);

/// Everything that decides how weights are held. Sweep points that agree here share one loaded model.
struct WeightSettings {
  std::optional<ElementType> weight_dtype;  ///< a float type; empty keeps the file's
  std::string quantization;                 ///< the key's value; empty for none
  std::vector<QuantizationRule> rules;      ///< the last match wins; `int8` and its like are one rule
  std::string isa = "auto";
  bool huge_pages = true;
  bool scan_layers = true;  ///< for XLA: one array holds a matrix of every layer
  Parallelism parallelism;

  bool operator==(const WeightSettings&) const = default;
};

/// The rule for one projection; no quantization for any other tensor.
MatrixQuantization quantization_of(const WeightSettings& settings, const TensorId& id);

enum class CacheType { f32, f16, bf16, int8, int4 };

constexpr bool is_quantized(CacheType type) { return type == CacheType::int8 || type == CacheType::int4; }

constexpr int bits_of(CacheType type) {
  return type == CacheType::f32 ? 32 : type == CacheType::int8 ? 8 : type == CacheType::int4 ? 4 : 16;
}

/// What shares one scale in a quantized cache: a head of a token, or all heads of a token.
enum class CacheScaleAxis { dkv, heads_and_dkv };

enum class AttentionChoice { autoselected, dot_product, flash, cudnn_flash_te };

enum class SamplingStrategy { greedy, weighted, nucleus, topk, composite };

constexpr bool uses_top_k(SamplingStrategy strategy) {
  return strategy == SamplingStrategy::topk || strategy == SamplingStrategy::composite;
}

constexpr bool uses_nucleus(SamplingStrategy strategy) {
  return strategy == SamplingStrategy::nucleus || strategy == SamplingStrategy::composite;
}

struct SamplingSettings {
  SamplingStrategy strategy = SamplingStrategy::greedy;
  float temperature = 1;
  float nucleus_p = -1;
  int top_k = 0;
  uint64_t seed = 0;
};

/// Everything that can change without loading the weights again.
struct EngineSettings {
  int slots = 1;
  int prefill_capacity = 64;  ///< max_prefill_predict_length
  int ar_capacity = 64;       ///< max_target_length less that
  int draft_room = 0;         ///< the most drafted tokens in a step. It changes no result
  int prefill_chunk =
      0;  ///< the most tokens of prompts in a step of an Executor; 0 for the model's usual number

  /// With the prompt's own length, this chooses LongRoPE's frequencies. If it is not set, the two capacities
  /// do.
  std::optional<int> planned_length;
  ElementType dtype = ElementType::f32;
  CacheType key_type = CacheType::f32;
  CacheType value_type = CacheType::f32;
  CacheScaleAxis scale_axis = CacheScaleAxis::heads_and_dkv;

  AxisOrder prefill_order = kDefaultCacheOrder;
  AxisOrder ar_order = kDefaultCacheOrder;
  std::optional<AxisOrder> prefill_value_order;  ///< where values do not lie as their keys do
  std::optional<AxisOrder> ar_value_order;
  AxisOrder compute_order = {0, 1, 2, 3};
  bool reshape_q = false;
  AttentionChoice attention = AttentionChoice::autoselected;

  int threads = 1;
  SamplingSettings sampling;

  /// For a back end that compiles: its compiler's options, by name.
  std::map<std::string, std::variant<bool, int64_t, double, std::string>> compile_options;
  std::string options_text;  ///< every compiler option in force, for results
  fs::path dump_folder;      ///< where XLA dumps each program; empty for no dump

  /// The length that counts for a sequence with this prompt.
  int64_t length_with(int prompt) const {
    return std::max<int64_t>(prompt,
                             planned_length ? *planned_length : int64_t{prefill_capacity} + ar_capacity);
  }
  CacheOrders prefill_orders() const { return {prefill_order, prefill_value_order.value_or(prefill_order)}; }
  CacheOrders ar_orders() const { return {ar_order, ar_value_order.value_or(ar_order)}; }
};

int thread_count(const Config& config);
WeightSettings weight_settings(const Config& config);
EngineSettings engine_settings(const Config& config, int devices = 1);

}  // namespace stridewise
