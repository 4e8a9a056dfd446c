#include "backends/cpu/cpu_backend.h"

#include <map>

#include "backends/cpu/cpu_engine.h"
#include "backends/cpu/key_statistics.h"
#include "backends/cpu/paged_executor.h"
#include "base/error.h"
#include "base/host.h"

namespace stridewise::cpu {
namespace {

class CpuModel final : public LoadedModel {
 public:
  CpuModel(const Architecture& architecture, const WeightSource& source, const WeightSettings& settings,
           int threads)
      : architecture_(architecture),
        kernels_(kernels_for(settings.isa)),
        huge_pages_(settings.huge_pages),
        weights_(load_weights(architecture, source, settings, kernels_, pool_of(threads))) {}

  std::unique_ptr<InstrumentedEngine> open(const EngineSettings& settings) override {
    return open_engine(parts_for(settings), settings, basis_for(settings));
  }

  std::unique_ptr<Executor> open_paged(const EngineSettings& settings, const PoolShape& pool) override {
    return open_paged_executor(parts_for(settings), settings, pool_for(architecture_, pool),
                               basis_for(settings));
  }

  void use_threads_of(LoadedModel& other) override { pools_ = dynamic_cast<CpuModel&>(other).pools_; }

 private:
  ModelParts parts_for(const EngineSettings& settings) {
    if (settings.attention == AttentionChoice::cudnn_flash_te) {
      throw InputError("attention=cudnn_flash_te needs a CUDA GPU; on the CPU use flash or dot_product");
    }
    return {architecture_, weights_, kernels_, pool_of(settings.threads), huge_pages_};
  }

  CacheBasis basis_for(const EngineSettings& settings) {
    CacheBasis basis = {.turns_keys = settings.key_type == CacheType::int4,
                        .turns_values = settings.value_type == CacheType::int4};
    for (const LayerSpec& layer : architecture_.layers) {
      if ((basis.turns_keys || basis.turns_values) && layer.attention.head_dim % 2 != 0)
        throw InputError("an int4 cache needs an even head_dim, and this model's is {}; use int8",
                         layer.attention.head_dim);
    }
    if (basis.turns_keys) {
      if (key_statistics_.empty()) key_statistics_ = measure_keys(parts_for(settings));
      fit_key_basis(architecture_, key_statistics_, int64_t{settings.prefill_capacity} + settings.ar_capacity,
                    basis);
    }
    return basis;
  }

  // Engines share a pool, so that the threads of one do not spin while another is timed.
  ThreadPool& pool_of(int threads) { return pools_->try_emplace(threads, threads).first->second; }

  Architecture architecture_;
  const Kernels& kernels_;
  bool huge_pages_;
  std::shared_ptr<std::map<int, ThreadPool>> pools_ = std::make_shared<std::map<int, ThreadPool>>();
  Weights weights_;
  KeyStatistics key_statistics_;  ///< measured when an int4 cache first needs them
};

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
    const int head_dim = architecture.most([](const LayerSpec& layer) { return layer.attention.head_dim; });
    if (head_dim > kLargestHeadDim)
      throw InputError("head_dim={} is more than the CPU kernels take, which is {}", head_dim,
                       kLargestHeadDim);
    return std::make_unique<CpuModel>(architecture, source, settings, threads);
  }
};

}  // namespace

Backend& backend() {
  static CpuBackend only;
  return only;
}

}  // namespace stridewise::cpu
