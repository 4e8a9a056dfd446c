#include "lab/measure/dimensions.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "lab/measure/result.h"
#include "lab/rows/build.h"

namespace stridewise {
namespace {

// Raised when a key changes its meaning or goes away.
constexpr const char* kRowFormat = "1";

void copy_keys(Json& dimensions, const Config& config, std::initializer_list<const char*> keys) {
  for (const char* key : keys) dimensions[key] = config.text(key);
}

}  // namespace

Json row_metrics(const Json& groups) {
  Json metrics = Json::object();
  const Json flat = flatten_groups(groups);
  for (const auto& item : flat.items()) {
    if (std::isfinite(item.value().get<double>())) metrics[to_lower(item.key())] = item.value();
  }
  return metrics;
}

Json maxtext_dimensions(const Config& config, const std::string& pair_id, const std::string& run_tag) {
  Json dimensions = Json::object();
  copy_keys(dimensions, config, {"base_output_directory", "model_name"});
  dimensions["tokenizer"] = config.text("tokenizer_path");
  copy_keys(
      dimensions, config,
      {"weight_dtype", "inference_microbenchmark_prefill_lengths", "inference_microbenchmark_stages",
       "inference_microbenchmark_loop_iters", "max_prefill_predict_length", "max_target_length",
       "per_device_batch_size", "ici_fsdp_parallelism", "ici_autoregressive_parallelism",
       "ici_tensor_parallelism", "profiler", "scan_layers", "quantization", "quantize_kvcache", "attention"});
  dimensions["two_axis_order_product_id"] = pair_id;
  copy_keys(dimensions, config,
            {"prefill_cache_axis_order", "ar_cache_axis_order", "compute_axis_order", "reshape_q",
             "kv_quant_axis", "run_name"});
  dimensions["run_tag"] = run_tag;
  dimensions["config_json_string"] = dump_json(config.to_json());
  return dimensions;
}

Json build_dimensions(const Config& config) {
  Json dimensions = {{"row_format", kRowFormat}, {"build", build_name()}};
  copy_keys(dimensions, config, {"model", "dtype", "kv_quant_dtype"});
  return dimensions;
}

Json run_dimensions(const BenchSetup& setup, const Measurement& measurement) {
  const EngineInfo& engine = measurement.engine;
  Json dimensions = build_dimensions(setup.config);
  dimensions.update(engine_json(engine));
  dimensions["threads"] = std::to_string(engine.threads);
  dimensions["fallbacks"] = join(engine.fallbacks, "; ");
  dimensions["device_count"] = std::to_string(engine.devices);
  dimensions.erase("compile_seconds");  // a metric
  if (!engine.prefill_fusion.empty()) dimensions["prefill_fusion"] = engine.prefill_fusion;
  if (!engine.generate_fusion.empty()) dimensions["generate_fusion"] = engine.generate_fusion;
  const std::string& ranked_fusion = setup.plan.generate ? engine.generate_fusion : engine.prefill_fusion;
  if (!ranked_fusion.empty()) dimensions["fusion_verdict"] = ranked_fusion;
  dimensions["no_effect"] = join(engine.no_effect, ",");
  dimensions["cache_fill"] = std::to_string(setup.plan.cache_fill);
  if (measurement.quality) dimensions["quality_reference"] = measurement.quality->reference;
  return dimensions;
}

}  // namespace stridewise
