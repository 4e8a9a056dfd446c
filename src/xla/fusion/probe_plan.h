// Which attention to build for a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/config.h"
#include "xla/fusion/attention_programs.h"
#include "xla/target.h"

namespace stridewise::xla {

/// The options of JAX-Toolbox's test-pax.sh that bear on attention.
struct ProbeOptions {
  std::string model_type;  ///< 126M, 5B or LLaMA70BProxy; empty for the config's model
  std::optional<int> batch;
  int tensor_parallel = 1;
  bool dropout = false;
  bool enable_fmha = true;
  bool backward = true;
  int steps = 500;
};

struct ProbePlan {
  std::string model;
  std::vector<ProbedAttention> layers;  ///< one for each window that the model uses
  std::string why_unfused;              ///< empty if cuDNN is called
};

bool is_toolbox_model(std::string_view name);

/// One device's share of the model's attention. Throws InputError if the options do not fit the model.
ProbePlan plan_probe(const Config& config, const ProbeOptions& options, Platform platform);

/// "batch 4, 2048 tokens, 12 heads (12 for keys) of 64, bf16".
std::string attention_text(const ProbedAttention& spec);

}  // namespace stridewise::xla
