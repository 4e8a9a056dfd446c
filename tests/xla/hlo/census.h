// Judging HLO that a test has written.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/files.h"
#include "support/files.h"
#include "xla/hlo/fusion.h"

namespace stridewise::testing {

inline xla::AttentionCensus census_of(std::string_view bytes,
                                      const std::vector<std::string>& named_kernels = {}) {
  const ScratchFolder folder;
  return xla::count_attention_in_file(folder.write("module", bytes), named_kernels).front().attention;
}

/// "fused 1 1 0": the verdict, then the fused forward, fused backward and unfused sites.
inline std::string summary(const xla::AttentionCensus& census) {
  return fmt::format("{} {} {} {}", xla::fusion_verdict(census), census.fused_forward.size(),
                     census.fused_backward.size(), census.unfused.size());
}

inline std::string compiled_sample(std::string_view name) { return read_bytes(data_path("hlo") / name); }

}  // namespace stridewise::testing
