#include "lab/load/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "lab/measure/plan.h"

namespace stridewise::load {
namespace {

constexpr int kUsualConcurrency = 8;

Pressure pressure_of(const Config& config) {
  Pressure pressure = {static_cast<int>(config.integer("concurrency")), config.number("request_rate"),
                       static_cast<int>(config.integer("requests"))};
  if (pressure.concurrency == 0 && pressure.request_rate == 0)
    pressure.concurrency =
        pressure.requests > 0 ? std::min(kUsualConcurrency, pressure.requests) : kUsualConcurrency;
  if (pressure.requests == 0) {  // six waves, or half a minute of arrivals
    pressure.requests =
        std::max(12, pressure.request_rate > 0 ? static_cast<int>(std::ceil(30 * pressure.request_rate))
                                               : 6 * pressure.concurrency);
  }
  if (pressure.request_rate == 0 && pressure.requests < pressure.concurrency)
    throw InputError("requests={} can never reach concurrency={}; give more", pressure.requests,
                     pressure.concurrency);
  return pressure;
}

}  // namespace

Workload workload_of(const Config& config) {
  const auto is_given = [&](const char* key) { return config.origin(key) != Origin::builtin; };
  const Pressure pressure = pressure_of(config);
  const auto warmup = static_cast<int>(config.integer("warmup_requests"));
  Workload workload = {.pressure = pressure,
                       .is_pressure_given = config.integer("concurrency") > 0 || pressure.request_rate > 0,
                       .prompt_tokens = static_cast<int>(config.integer("prompt_tokens")),
                       .output_tokens = static_cast<int>(config.integer("output_tokens")),
                       .is_output_given = is_given("output_tokens"),
                       .shared_prefix = config.number("shared_prefix"),
                       .dataset_file = config.text("dataset_file"),
                       .endpoint = config.text("endpoint"),
                       .warmup_requests = warmup >= 0 ? warmup : std::max(pressure.concurrency, 1),
                       .stall_seconds = config.number("stall_seconds"),
                       .targets = {limit_of(config, "max_ttft_ms"), limit_of(config, "max_tpot_ms")}};
  if (config.demanded("decode_sampling_temperature"))
    workload.temperature = config.number("decode_sampling_temperature");
  for (const char* key : {"prompt_tokens", "shared_prefix"}) {
    if (!workload.dataset_file.empty() && config.demanded(key))
      throw InputError("{} shapes made-up prompts, and dataset_file gives real ones; leave one out", key);
  }
  return workload;
}

std::string workload_text(const Workload& workload, const Pressure& pressure) {
  std::string text = count_text(pressure.requests, "request");
  text += workload.dataset_file.empty()
              ? fmt::format(" of {} + {} tokens", workload.prompt_tokens, workload.output_tokens)
              : " from " + workload.dataset_file;
  if (workload.shared_prefix > 0)
    text += fmt::format(", {:g}% of each prompt shared", 100 * workload.shared_prefix);
  if (pressure.request_rate > 0) text += fmt::format(", {:.3g} a second", pressure.request_rate);
  if (pressure.concurrency > 0)
    text +=
        fmt::format(", {}{} at a time", pressure.request_rate > 0 ? "at most " : "", pressure.concurrency);
  return text;
}

std::string targets_text(const Targets& targets) {
  std::vector<std::string> parts;
  if (targets.ttft_ms) parts.push_back(fmt::format("max_ttft_ms={:g}", *targets.ttft_ms));
  if (targets.tpot_ms) parts.push_back(fmt::format("max_tpot_ms={:g}", *targets.tpot_ms));
  return join(parts, " and ");
}

}  // namespace stridewise::load
