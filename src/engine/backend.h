// What runs models: our CPU kernels, or XLA on some devices.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"

namespace stridewise {

/// The type in which each tensor of a model is stored.
using StoredTypes = std::function<ElementType(const TensorId&)>;

/// Sizes are totals over all devices, and asking for one allocates nothing.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;    ///< the value of `backend`
  virtual std::string device() const = 0;  ///< the kind of device
  virtual int devices() const = 0;
  /// The memory of all devices together, if that is not the host's.
  virtual std::optional<int64_t> device_memory() const = 0;

  virtual WeightSizes weight_sizes(const Architecture& architecture, const StoredTypes& stored,
                                   const WeightSettings& settings) const = 0;
  virtual EngineBytes engine_bytes(const Architecture& architecture, const WeightSettings& weights,
                                   const EngineSettings& settings) const = 0;

  /// The back end must outlive the model.
  virtual std::unique_ptr<LoadedModel> load(const Architecture& architecture, const WeightSource& source,
                                            const WeightSettings& settings, int threads) = 0;
};

}  // namespace stridewise
