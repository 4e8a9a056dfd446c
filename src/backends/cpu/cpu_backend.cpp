#include "backends/cpu/cpu_backend.h"

#include "base/host.h"

namespace stridewise::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  std::string name() const override { return "cpu"; }
  std::string device() const override { return processor_name(); }
  int devices() const override { return 1; }
  std::optional<int64_t> device_memory() const override { return std::nullopt; }

  WeightSizes weight_sizes(const Architecture& architecture, const StoredTypes& stored,
                           const WeightSettings& settings) const override {
    return cpu::weight_sizes(architecture, stored, settings);
  }

  EngineBytes engine_bytes(const Architecture& architecture, const WeightSettings& /*weights*/,
                           const EngineSettings& settings) const override {
    return cpu::engine_bytes(architecture, settings);
  }

  std::unique_ptr<LoadedModel> load(const Architecture& architecture, const WeightSource& source,
                                    const WeightSettings& settings, int threads) override {
    return load_model(architecture, source, settings, threads);
  }
};

}  // namespace

Backend& backend() {
  static CpuBackend only;
  return only;
}

}  // namespace stridewise::cpu
