// Whether a module's attention runs in fused kernels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "xla/hlo/module.h"

namespace stridewise::xla {

struct AttentionSite {
  std::string kernel;
  std::string shape;
  std::string scope;
};

/// Call sites that are reachable from the entry, not executions.
struct AttentionCensus {
  std::vector<AttentionSite> fused_forward;
  std::vector<AttentionSite> fused_backward;
  std::vector<AttentionSite> unfused;
  std::vector<AttentionSite> unknown_kernels;
  bool incomplete = false;  ///< the module was cut short
};

/// `named_kernels` are those that the user vouches for as attention.
AttentionCensus count_attention(const HloModule& module, const std::vector<std::string>& named_kernels = {});

/// One word for results: "fused" only if there is attention and all of it is fused.
std::string_view fusion_verdict(const AttentionCensus& census);

}  // namespace stridewise::xla
