// Prefill, insert and generate on the CPU.
#pragma once

#include <memory>

#include "backends/cpu/cache_basis.h"
#include "backends/cpu/weights.h"

namespace stridewise::cpu {

/// What an engine borrows from its loaded model.
struct ModelParts {
  const Architecture& architecture;
  const Weights& weights;
  const Kernels& kernels;
  ThreadPool& pool;
  bool huge_pages;
};

std::unique_ptr<InstrumentedEngine> open_engine(const ModelParts& model, const EngineSettings& settings,
                                                CacheBasis basis);

}  // namespace stridewise::cpu
