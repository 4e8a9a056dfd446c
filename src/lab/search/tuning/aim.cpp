#include "lab/search/tuning/aim.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "lab/measure/bench_text.h"

namespace stridewise {
namespace {

constexpr std::array<std::string_view, 7> kPrecisionKeys = {
    "quantization",     "quant_cfg_path", "weight_dtype", "dtype",
    "quantize_kvcache", "kv_quant_dtype", "kv_quant_axis"};

std::string rounding_of(const Config& config) {
  std::string text = config.origin("weight_dtype") == Origin::builtin ? "as stored" : "converted";
  for (const std::string_view key : kPrecisionKeys) {
    if (!key.starts_with("kv_") || config.flag("quantize_kvcache")) text += '\n' + config.text(key);
  }
  return text;
}

}  // namespace

bool is_precision_key(std::string_view key) { return std::ranges::count(kPrecisionKeys, key) > 0; }

Aim::Aim(const Config& config)
    : latency_(config.text("goal") == "latency"),
      max_memory_gb_(config.number("max_memory_gb")),
      max_step_ms_(config.number("max_step_ms")),
      max_kl_(config.number("max_kl")) {}

void Aim::set_quality(const Config& config, const Quality& quality) {
  qualities_.insert_or_assign(rounding_of(config), quality);
}

std::optional<Quality> Aim::quality_of(const Config& config) const {
  const auto found = qualities_.find(rounding_of(config));
  return found == qualities_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Fault> Aim::fault_of_quality(const Config& config) const {
  if (!limits_kl()) return std::nullopt;
  const std::optional<Quality> quality = quality_of(config);
  if (!quality) return Fault{"over_max_kl", "its KL was not measured"};
  const double kl = quality->distance.mean_kl();
  if (kl <= max_kl_) return std::nullopt;
  return Fault{"over_max_kl", fmt::format("its mean KL of {:.3g} is above max_kl={}", kl, max_kl_)};
}

std::optional<Fault> Aim::fault_of_memory(const BenchSetup& setup) const {
  const auto bytes = static_cast<double>(setup.total_bytes());
  if (max_memory_gb_ < 0 || bytes <= max_memory_gb_ * 1e9) return std::nullopt;
  return Fault{"over_max_memory_gb",
               fmt::format("it needs {}, above max_memory_gb={}", bytes_text(bytes), max_memory_gb_)};
}

std::optional<Fault> Aim::fault_of_step(double seconds) const {
  if (max_step_ms_ < 0 || 1000 * seconds <= max_step_ms_) return std::nullopt;
  return Fault{"over_max_step_ms",
               fmt::format("it takes {:.4g} ms, above max_step_ms={}", 1000 * seconds, max_step_ms_)};
}

std::optional<Fault> Aim::fault_of(const BenchSetup& setup, const Measurement& measurement) const {
  if (!measurement.check.passed()) return Fault{"wrong", wrong_output_text(measurement.check)};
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
