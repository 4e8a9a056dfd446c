#include "inference/backend.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"

namespace stridewise {
namespace {

void check_one_device(const Config& config) {
  const auto check = [&](std::string_view key) {
    if (config.integer(key) <= 1) return;
    throw InputError("{}={} needs several devices, and the cpu back end is one: set it to 1", key,
                     config.text(key));
  };
  check("device_count");
  for (const Key& key : other_maxtext_keys()) {
    const bool is_mesh = key.name.starts_with("ici_") || key.name.starts_with("dcn_");
    if (is_mesh && key.name.ends_with("_parallelism") && key.type == KeyType::integer) check(key.name);
  }
}

void check_hardware(const Config& config) {
  const std::string hardware = config.text("hardware");
  if (hardware == "cpu" || config.origin("hardware") == Origin::builtin) return;
  if (config.demanded("hardware")) {
    throw InputError("hardware={} needs the xla back end, which this build lacks: use hardware=cpu",
                     hardware);
  }
  note("the config says `hardware: {}`; using this machine's processor instead", hardware);
}

// A file that only repeats a default, as base.yml does, asks for nothing.
bool was_set(const Config& config, const std::string& key) {
  return config.demanded(key) ||
         (config.origin(key) == Origin::file && config.text(key) != find_key(key)->default_value);
}

}  // namespace

void check_backend(const Config& config) {
  if (config.text("backend") == "xla") throw InputError("backend=xla is not in this build: use backend=cpu");
  for (const char* key : {"target", "pjrt_plugin"}) {
    if (config.text(key).empty()) continue;
    throw InputError("{}={} needs the xla back end, which this build lacks: leave it out", key,
                     config.text(key));
  }
  if (config.text("attention") == "cudnn_flash_te") {
    throw InputError(
        "attention=cudnn_flash_te needs an NVIDIA GPU and the xla back end: use attention=flash");
  }
  check_one_device(config);
  check_hardware(config);
}

void report_engine(const EngineInfo& info, const Model& model) {
  note("{}{} on {} ({}, {}, {} thread{})", model.name, model.path.empty() ? " with random weights" : "",
       info.backend, info.device, info.isa, info.threads, info.threads == 1 ? "" : "s");
  note("weights: {}; matmul: {}", info.weight_format, info.matmul_kernel);
  note("cache: {}; attention: {}", info.cache_format, info.attention_kernel);
}

void report_keys_without_effect(const EngineInfo& info, const Config& config) {
  std::vector<std::string> keys;
  for (const std::string& key : info.no_effect) {
    if (was_set(config, key)) keys.push_back(key);
  }
  if (!keys.empty()) note("no effect on the {} back end: {}", info.backend, join(keys, ", "));
}

void report_fallbacks(const EngineInfo& info, const Config& config) {
  for (const std::string& fallback : info.fallbacks) {
    if (!config.flag("allow_fallback"))
      throw RunError("{}; set allow_fallback=true to accept that", fallback);
    warn("{}", fallback);
  }
}

}  // namespace stridewise
