#include "lab/search/tuning/aim.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stridewise {

Rounding rounding_of(const Config& config) {
  const bool quantizes_cache = config.flag("quantize_kvcache");
  return {.weights = {.quantization = config.text("quantization"),
                      .rules_file = config.text("quant_cfg_path"),
                      .type = config.text("weight_dtype"),
                      .is_converted = config.origin("weight_dtype") != Origin::builtin,
                      .activation_type = config.text("dtype")},
          .quantizes_cache = quantizes_cache,
          .cache_type = quantizes_cache ? config.text("kv_quant_dtype") : "",
          .cache_axis = quantizes_cache ? config.text("kv_quant_axis") : ""};
}

bool is_precision_key(std::string_view key) {
  constexpr std::array kKeys = {"quantization",     "quant_cfg_path", "weight_dtype", "dtype",
                                "quantize_kvcache", "kv_quant_dtype", "kv_quant_axis"};
  return std::ranges::count(kKeys, key) > 0;
}

TuneSettings tune_settings(const Config& config) {
  return {.for_latency = config.text("goal") == "latency",
          .budget = config.number("budget"),
          .max_memory_gb = limit_of(config, "max_memory_gb"),
          .max_step_ms = limit_of(config, "max_step_ms"),
          .max_kl = limit_of(config, "max_kl"),
          .target = config.text("target")};
}

void Aim::set_quality(const Config& config, const Quality& quality) {
  qualities_.insert_or_assign(rounding_of(config), quality);
}

std::optional<Quality> Aim::quality_of(const Config& config) const {
  const auto found = qualities_.find(rounding_of(config));
  return found == qualities_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Fault> Aim::fault_of_quality(const Config& config) const {
  if (!settings_.max_kl) return std::nullopt;
  const std::optional<Quality> quality = quality_of(config);
  if (!quality) return Fault{Status::over_max_kl, "its KL was not measured"};
  const double kl = quality->distance.mean_kl();
  if (kl <= *settings_.max_kl) return std::nullopt;
  return Fault{Status::over_max_kl,
               fmt::format("its mean KL of {:.3g} is above max_kl={}", kl, *settings_.max_kl)};
}

std::optional<Fault> Aim::fault_of_memory(const BenchSetup& setup) const {
  const auto bytes = static_cast<double>(setup.total_bytes());
  if (!settings_.max_memory_gb || bytes <= *settings_.max_memory_gb * 1e9) return std::nullopt;
  return Fault{Status::over_max_memory_gb, fmt::format("it needs {}, above max_memory_gb={}",
                                                       bytes_text(bytes), *settings_.max_memory_gb)};
}

std::optional<Fault> Aim::fault_of_step(double seconds) const {
  if (!settings_.max_step_ms || 1000 * seconds <= *settings_.max_step_ms) return std::nullopt;
  return Fault{Status::over_max_step_ms, fmt::format("it takes {:.4g} ms, above max_step_ms={}",
                                                     1000 * seconds, *settings_.max_step_ms)};
}

std::optional<Fault> Aim::fault_of(const BenchSetup& setup, const Measurement& measurement) const {
  if (auto fault = fault_of_output(measurement.check)) return fault;
  if (auto fault = fault_of_quality(setup.config)) return fault;
  if (auto fault = fault_of_memory(setup)) return fault;
  return fault_of_step(ranked_seconds(setup, measurement));
}

double ranked_seconds(const BenchSetup& setup, const Measurement& measurement) {
  return median_interval(setup.plan.generate ? measurement.generate
                                             : measurement.prefill.at(setup.plan.longest_prefill()))
      .value;
}

}  // namespace stridewise
