// Why an attention is not fused, and what to call in its place.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "xla/hlo/fusion.h"

namespace stridewise::xla {

/// What a module was compiled for.
struct Hardware {
  std::string_view platform;  ///< "cuda", "rocm", "tpu" or "cpu"; empty if nothing shows it
  int capability = 0;         ///< a CUDA GPU's, as 90 for 9.0; 0 if it is not known
};

Hardware hardware_of(const Target& target);

/// From the name that XLA gave the file, or else from the marks that a compiler left on the module.
Hardware hardware_of(const fs::path& file, const ModuleCensus& module);

struct Advice {
  /// "plain_softmax" or "xla_implementation", then any of "cpu", "old_gpu", "float32", "head_size",
  /// "capped_scores" and "single_query".
  std::vector<std::string> causes;
  std::vector<std::string> sentences;
};

Advice advise(const AttentionSite& unfused, const Hardware& hardware);

}  // namespace stridewise::xla
