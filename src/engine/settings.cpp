#include "engine/settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "base/host.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/text.h"
#include "config/keys.h"
#include "engine/quantization_rules.h"

namespace stridewise {
namespace {

/// The meaning of a word that the config has already checked.
template <typename T>
T meaning_of(std::string_view word, std::initializer_list<std::pair<std::string_view, T>> meanings) {
  for (const auto& [name, meaning] : meanings) {
    if (name == word) return meaning;
  }
  throw std::logic_error(fmt::format("no meaning for {}", word));
}

CacheType cache_type_named(std::string_view name) {
  using enum CacheType;
  return meaning_of<CacheType>(
      name, {{"float32", f32}, {"float16", f16}, {"bfloat16", bf16}, {"int8", int8}, {"int4", int4}});
}

AttentionChoice attention_named(std::string_view name) {
  using enum AttentionChoice;
  return meaning_of<AttentionChoice>(name, {{"autoselected", autoselected},
                                            {"dot_product", dot_product},
                                            {"flash", flash},
                                            {"cudnn_flash_te", cudnn_flash_te}});
}

std::vector<QuantizationRule> quantization_rules(const Config& config) {
  const std::string mode = config.text("quantization");
  if (is_only_planned(mode))
    throw InputError("quantization={} is only for plan, since no back end runs it; use int8 or int4", mode);
  if (mode != "intmp") return uniform_rules(mode);
  const std::string path = config.text("quant_cfg_path");
  if (path.empty()) throw InputError("quantization=intmp needs quant_cfg_path=RULES.json");
  return read_quantization_rules(path);
}

SamplingSettings sampling_settings(const Config& config) {
  using enum SamplingStrategy;
  const std::string name = config.text("decode_sampling_strategy");
  const SamplingSettings sampling{
      .strategy = meaning_of<SamplingStrategy>(name, {{"greedy", greedy},
                                                      {"weighted", weighted},
                                                      {"nucleus", nucleus},
                                                      {"topk", topk},
                                                      {"composite", composite}}),
      .temperature = static_cast<float>(config.number("decode_sampling_temperature")),
      .nucleus_p = static_cast<float>(config.number("decode_sampling_nucleus_p")),
      .top_k = static_cast<int>(config.integer("decode_sampling_top_k")),
      .seed = static_cast<uint64_t>(config.integer("init_weights_seed")),
  };
  for (const auto& [key, user] : {std::pair("decode_sampling_temperature", "weighted"),
                                  {"decode_sampling_top_k", "topk"},
                                  {"decode_sampling_nucleus_p", "nucleus"}}) {
    if (config.demanded(key) && sampling.strategy == greedy)
      warn("{} has no effect on greedy sampling; add decode_sampling_strategy={}", key, user);
  }
  if (uses_top_k(sampling.strategy) && sampling.top_k < 1) {
    throw InputError("decode_sampling_strategy={} needs decode_sampling_top_k of 1 or more, such as 40",
                     name);
  }
  if (uses_nucleus(sampling.strategy) &&
      (sampling.nucleus_p < 0 || (sampling.nucleus_p == 0 && sampling.strategy == composite))) {
    throw InputError("decode_sampling_strategy={} needs decode_sampling_nucleus_p above 0, such as 0.9",
                     name);
  }
  return sampling;
}

Parallelism parallelism_of(const Config& config) {
  const auto along = [&](std::string_view axis) {
    return static_cast<int>(config.integer(fmt::format("ici_{}_parallelism", axis)));
  };
  return {along("data"), along("fsdp"), along("tensor"), along("autoregressive")};
}

int slot_count(const Config& config, int devices) {
  const double slots = std::trunc(config.number("per_device_batch_size") * devices);
  if (slots < 1 || slots > std::numeric_limits<int>::max()) {
    throw InputError("per_device_batch_size={} gives {:.0f} slots on {}; choose a batch of at least one slot",
                     config.text("per_device_batch_size"), slots, count_text(devices, "device"));
  }
  return static_cast<int>(slots);
}

}  // namespace

std::vector<QuantizationRule> uniform_rules(std::string_view quantization) {
  if (quantization.empty()) return {};
  return {{std::string(kEveryModule),
           meaning_of<MatrixQuantization>(
               quantization, {{"int8", {8, 8}}, {"int4", {4, 8}}, {"int8w", {8, 0}}, {"int4w", {4, 0}}})}};
}

Parallelism spread_over(const Parallelism& asked, int devices) {
  std::array sizes = {asked.data, asked.fsdp, asked.tensor, asked.autoregressive};
  const std::string keys = fmt::format(
      "ici_data_parallelism={} ici_fsdp_parallelism={} ici_tensor_parallelism={} "
      "ici_autoregressive_parallelism={}",
      asked.data, asked.fsdp, asked.tensor, asked.autoregressive);
  if (std::ranges::count(sizes, -1) > 1) {
    throw InputError("{}: only one may be -1, which ici_fsdp_parallelism is by default; set the other to 1",
                     keys);
  }
  int64_t given = 1;
  for (const int64_t size : sizes) {
    if (size < 1 && size != -1) throw InputError("{}: each must be 1 or more, or -1 for the rest", keys);
    given = saturating_product({given, std::abs(size)});
  }
  auto* const open = std::ranges::find(sizes, -1);
  if (open == sizes.end() ? given != devices : devices % given != 0) {
    throw InputError("{} do not multiply to the {} in use; change them so that they do", keys,
                     count_text(devices, "device"));
  }
  if (open != sizes.end()) *open = static_cast<int>(devices / given);
  return {sizes[0], sizes[1], sizes[2], sizes[3]};
}

WeightSettings weight_settings(const Config& config) {
  WeightSettings settings{.quantization = config.text("quantization"),
                          .rules = quantization_rules(config),
                          .isa = config.text("isa"),
                          .huge_pages = config.flag("huge_pages"),
                          .scan_layers = config.flag("scan_layers"),
                          .parallelism = parallelism_of(config)};
  if (config.origin("weight_dtype") != Origin::builtin) {
    settings.weight_dtype = float_type_named(config.text("weight_dtype"));
  }
  return settings;
}

int thread_count(const Config& config) {
  const auto threads = static_cast<int>(config.integer("threads"));
  return threads > 0 ? threads : default_threads();
}

EngineSettings engine_settings(const Config& config, int devices) {
  const auto prefill = static_cast<int>(config.integer("max_prefill_predict_length"));
  const auto target = static_cast<int>(config.integer("max_target_length"));
  if (target <= prefill) {
    throw InputError(
        "max_target_length={} leaves no room to generate after max_prefill_predict_length={}; raise the "
        "first or lower the second",
        target, prefill);
  }
  const std::vector<std::string> cache_types =
      config.list(config.flag("quantize_kvcache") ? "kv_quant_dtype" : "dtype");
  const auto order = [&](std::string_view key) { return parse_axis_order(config.text(key), key); };
  const auto own_order = [&](std::string_view key) {
    return config.text(key).empty() ? std::nullopt : std::optional(order(key));
  };
  return {
      .slots = slot_count(config, devices),
      .prefill_capacity = prefill,
      .ar_capacity = target - prefill,
      .prefill_chunk = static_cast<int>(config.integer("prefill_chunk")),
      .dtype = float_type_named(config.text("dtype")),
      .key_type = cache_type_named(cache_types.front()),
      .value_type = cache_type_named(cache_types.back()),
      .scale_axis =
          config.text("kv_quant_axis") == "dkv" ? CacheScaleAxis::dkv : CacheScaleAxis::heads_and_dkv,
      .prefill_order = order("prefill_cache_axis_order"),
      .ar_order = order("ar_cache_axis_order"),
      .prefill_value_order = own_order("prefill_value_axis_order"),
      .ar_value_order = own_order("ar_value_axis_order"),
      .compute_order = order("compute_axis_order"),
      .reshape_q = config.flag("reshape_q"),
      .attention = attention_named(config.text("attention")),
      .threads = thread_count(config),
      .sampling = sampling_settings(config),
  };
}

}  // namespace stridewise
